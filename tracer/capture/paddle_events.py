"""Writes the trees that Paddle's native profiler returns as records of our trace."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from ..generated.events import TracerEventType, TracerMemEventType
from ..generated.records import MERGED_LAUNCH
from ..runtime import records
from .timeline import Timeline

_LAUNCHES = ("DygraphKernelLaunch", "StaticKernelLaunch", "Communication")
_SPANS = ("Forward", "Backward", "Optimization", "Dataloader", "PythonUserDefined")
_UPDATE = re.compile(
    r"(merged_|fused_)?"
    r"(sgd|asgd|momentum|adam|adamw|adamax|nadam|radam|adagrad|adadelta|rmsprop|rprop|lamb)"
)


class _Event(NamedTuple):
    start_ns: int
    end_ns: int
    kind: str
    name: str
    depth: int
    # Whether a span of forward, backward, optimization or data loading holds it.
    in_phase: bool


def write_events(
    roots: Mapping[int, Any],
    timeline: Timeline,
    launches: bool,
    renamed: Mapping[int, int],
) -> None:
    """`roots` has a tree for each thread id, which `renamed` may correct."""
    allocations: list[Any] = []
    for tid, root in roots.items():
        events = list(_walk(root, allocations))
        if not launches:
            continue
        events += _optimizer_spans(events, timeline)
        for event in sorted(events, key=lambda e: (e.start_ns, -e.end_ns)):
            kind = TracerEventType[event.kind]
            if not records.wanted(event.name, kind):
                continue
            start_ns = timeline.time_of(event.start_ns)
            records.write(
                MERGED_LAUNCH,
                start_ns,
                timeline.time_of(event.end_ns),
                renamed.get(tid, tid),
                timeline.step_at(start_ns),
                event.depth,
                kind,
                tail=event.name,
            )
    _write_memory(allocations, timeline, renamed)


def _walk(root: Any, allocations: list[Any]) -> Iterator[_Event]:
    """Launches and scopes in start order. Memory events are added to `allocations`."""
    stack = [(root, "", 0, False)]
    while stack:
        node, layer, depth, in_phase = stack.pop()
        allocations += node.mem_node
        kind = node.type.name
        if kind in _LAUNCHES:
            name = node.name.removesuffix(" kernel launch")
            yield _Event(node.start_ns, node.end_ns, kind, name, depth, in_phase)
            depth += 1
        elif kind in _SPANS:
            name = node.name
            if kind == "Forward":
                name = layer = f"{layer}.{name}" if layer else name
            in_phase = in_phase or kind != "PythonUserDefined"
            yield _Event(node.start_ns, node.end_ns, kind, name, depth, in_phase)
        children = reversed(node.children_node)
        stack += ((child, layer, depth, in_phase) for child in children)


def _optimizer_spans(events: list[_Event], timeline: Timeline) -> list[_Event]:
    """Paddle marks no optimizer step: one runs from its first update to its last."""

    def stretch(event: _Event) -> tuple[bool, int]:
        bare = event.kind in _LAUNCHES and not event.in_phase
        return bare, timeline.step_at(timeline.time_of(event.start_ns))

    spans = []
    for (bare, _), run in groupby(events, stretch):
        updates = [e for e in run if bare and _UPDATE.fullmatch(e.name)]
        if updates:
            # The margin puts the span around its kernels, and not level with them.
            start_ns, end_ns = updates[0].start_ns - 1, updates[-1].end_ns + 1
            spans.append(_Event(start_ns, end_ns, "Optimization", "optimizer", 0, True))
    return spans


def _write_memory(
    allocations: list[Any], timeline: Timeline, renamed: Mapping[int, int]
) -> None:
    # Paddle's own peaks date from the start of the process, not of the recording.
    peaks: dict[tuple[str, bool], int] = {}
    for event in sorted(allocations, key=lambda e: e.timestamp_ns):
        kind = event.type.name
        reserved = kind.startswith("Reserved")
        current = event.current_reserved if reserved else event.current_allocated
        place = "paddle:" + event.place.removeprefix("Place(").removesuffix(")")
        peak = peaks[place, reserved] = max(peaks.get((place, reserved), 0), current)
        time_ns = timeline.time_of(event.timestamp_ns)
        records.record_memory(
            TracerMemEventType[kind],
            event.addr,
            abs(event.increase_bytes),
            place,
            time_ns=time_ns,
            tid=renamed.get(event.thread_id, event.thread_id),
            step=timeline.step_at(time_ns),
            current=current,
            peak=peak,
        )
