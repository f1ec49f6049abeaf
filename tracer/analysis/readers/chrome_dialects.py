"""What the Chrome traces of PyTorch, Paddle and tracebind itself mean."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...configs.errors import ConfigError
from ...configs.text import parse_config
from ...configs.values import Config
from ..builder import LazyConfig
from ..part import Part
from ..tables import STATUSES
from .chrome_events import MALFORMED, ChromeReader, Event, integer, nanoseconds, text
from .chrome_json import EventStream
from .kineto_inputs import Inputs

_LAUNCH_SUFFIX = " kernel launch"
_NO_ARGS: Event = {}
_DEVICE_EVENTS = {
    **dict.fromkeys(["kernel", "Kernel"], "Kernel"),
    **dict.fromkeys(["gpu_memcpy", "Memcpy"], "Memcpy"),
    **dict.fromkeys(["gpu_memset", "Memset"], "Memset"),
}
_RUNTIME = {"cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "CudaRuntime"}
_OPERATORS = {"cpu_op", "Operator"}
_STEP = "ProfilerStep#"
_SYNC_OPS = {
    "Stream Wait Event": "wait",
    "Event Sync": "event_sync",
    "Stream Sync": "stream_sync",
    "Context Sync": "context_sync",
}
_COMMUNICATION = (
    "c10d::",
    "_c10d_functional::",
    "nccl:",
    "gloo:",
    "record_param_comms",
)
_KINETO_PREFIXES = {
    "Communication": _COMMUNICATION,
    "Backward": ("autograd::engine::",),
    "Optimization": ("Optimizer.",),
    "Dataloader": ("enumerate(DataLoader)", "enumerate(DataPipe)"),
}
_MODULE_PREFIX = "nn.Module: "
_TORCH_DEVICES = {0: "cpu", 1: "cuda", 6: "hip", 12: "xpu", 13: "mps"}
_PADDLE_DURATION = re.compile(r"\[[\d.]+ ?[mun]?s\]$")
_PADDLE_MEMORY = ("Allocate", "Free", "ReservedAllocate", "ReservedFree")


def _id(value: Any) -> int | None:
    """Kineto writes -1 for none, in 32 bits or 64."""
    number = integer(value)
    return None if number in (-1, 2**32 - 1) else number


def _event_of(name: str) -> str | None:
    """The event type that PyTorch's name for an operator or an annotation implies."""
    for event, prefixes in _KINETO_PREFIXES.items():
        if name.startswith(prefixes):
            return event
    return None


class _DeviceReader(ChromeReader):
    correlation_key = "correlation"

    def device_event(
        self, name: str, kind: str, args: Event, start: int, end: int | None, **row: Any
    ) -> None:
        """Add a kernel, a copy or a memset."""
        row |= {"name": name, "event": _DEVICE_EVENTS[kind]}
        row["bytes"] = integer(args.get("bytes"))
        self.stream_work("device_events", args, start, end, **row)

    def stream_work(
        self, table: str, args: Event, start: int, end: int | None, **row: Any
    ) -> None:
        """Add a device event or a sync. Its own `pid` is a device, not a process."""
        self.builder.add(
            table,
            start_ns=start,
            end_ns=start if end is None else end,
            device=integer(args.get("device")),
            context=integer(args.get("context")),
            stream=_id(args.get("stream")),
            correlation=integer(args.get(self.correlation_key)),
            **row,
        )


class KinetoReader(_DeviceReader):
    """PyTorch's profiler: operators are launches, and annotations are spans."""

    format = "pytorch"

    def __init__(self, path: Path, stream: EventStream, rank: int) -> None:
        super().__init__(path, stream, rank)
        self._inputs = Inputs()
        self._seen: dict[tuple[Any, ...], int] = {}
        self._reserved: dict[str, int] = {}
        self._peaks: dict[tuple[str, bool], int] = {}

    def slice(self, event: Event, start: int, end: int | None) -> None:
        kind, name = event.get("cat", ""), event["name"]
        args = event.get("args") or _NO_ARGS
        config = self._inputs.config(name, args) if "Input type" in args else None
        correlation = integer(args.get("correlation")) if kind in _RUNTIME else None
        # Most events are operators and runtime calls, and few of them are new.
        key = (kind, name, event.get("pid"), event.get("tid"), config)
        if end is not None and (earlier := self._seen.get(key)) is not None:
            self.builder.repeat(earlier, start, end, correlation)
        elif kind in _RUNTIME or (
            kind in _OPERATORS and not text(name).startswith(_STEP)
        ):
            handle = self._call(event, start, end, config, correlation)
            if end is not None:
                self._seen[key] = handle
        else:
            self._other(event, kind, text(name), start, end)

    def _call(
        self,
        event: Event,
        start: int,
        end: int | None,
        config: LazyConfig | None,
        correlation: int | None,
    ) -> int:
        name, (pid, tid) = text(event["name"]), self.place(event)
        if event["cat"] in _RUNTIME:
            facts: Event = {"event": "CudaRuntime", "correlation": correlation}
            return self.builder.span(name, start, end, pid=pid, tid=tid, **facts)
        facts = {"event": _event_of(name) or "Operator", "config": config}
        return self.builder.launch(name, start, end, pid=pid, tid=tid, **facts)

    def _other(
        self, event: Event, kind: str, name: str, start: int, end: int | None
    ) -> None:
        args = event.get("args") or _NO_ARGS
        if kind in _DEVICE_EVENTS:
            self._inputs.device = "unknown"
            self.device_event(name, kind, args, start, end, timer="kineto")
        elif kind == "cuda_sync":
            self._sync(name, args, start, end)
        elif name.startswith(_MODULE_PREFIX):
            self.span(event, name.removeprefix(_MODULE_PREFIX), start, end, "Forward")
        # The rest are the profiler's own lifetime, and copies of spans on a device's row.
        elif kind not in ("Trace", "gpu_user_annotation"):
            default = "PythonOp" if kind == "python_function" else "UserDefined"
            status = "cut" if args.get("finished") is False else None
            self.span(
                event, name, start, end, _event_of(name) or default, status=status
            )

    def instant(self, event: Event) -> None:
        if event["name"] == "[memory]":
            self._memory(event, event["args"])
        elif event.get("s") != "g":
            super().instant(event)

    def _sync(self, name: str, args: Event, start: int, end: int | None) -> None:
        self.stream_work(
            "syncs",
            args,
            start,
            end,
            op=_SYNC_OPS.get(args.get("cuda_sync_kind", name), name),
            name=name,
            event_id=_id(args.get("wait_on_cuda_event_id")),
            wait_on_stream=_id(args.get("wait_on_stream")),
            wait_on_correlation=_id(args.get("wait_on_cuda_event_record_corr_id")),
        )

    def _memory(self, event: Event, args: Event) -> None:
        kind, index = args.get("Device Type", 0), args.get("Device Id", -1)
        place = _TORCH_DEVICES.get(kind, f"device{kind}") + (
            f":{index}" if index >= 0 else ""
        )
        reserved = integer(args.get("Total Reserved"))
        # Reservations have no events, only a total. The first total is no change.
        if reserved is not None:
            if change := reserved - self._reserved.get(place, reserved):
                self._change(event, place, "Reserved", change, None, reserved)
            self._reserved[place] = reserved
        address = integer(args.get("Addr"))
        current = integer(args.get("Total Allocated"))
        self._change(event, place, "", args["Bytes"], address, current)

    def _change(
        self,
        at: Event,
        place: str,
        prefix: str,
        size: int,
        address: int | None,
        current: int | None,
    ) -> None:
        key = (place, bool(prefix))
        self._peaks[key] = max(self._peaks.get(key, 0), current or 0)
        self.mark(
            "memory",
            at,
            event=prefix + ("Free" if size < 0 else "Allocate"),
            place=place,
            address=address,
            size=integer(abs(size)),
            current=current,
            peak=self._peaks[key],
        )


class PaddleReader(_DeviceReader):
    """Paddle's profiler: kernel launches are launches, and all around them are spans."""

    format = "paddle"
    correlation_key = "correlation id"

    def read(self, events: Iterable[Any]) -> Part:
        events = list(events)
        self._origin = self._find_origin(events)
        return super().read(events)

    def time(self, event: Event) -> int:
        offset = self._offset(event)
        return super().time(event) if offset is None else self._origin + offset

    @staticmethod
    def _offset(event: Any) -> int | None:
        try:
            return nanoseconds(event["args"]["start_time"].removesuffix(" us"))
        except MALFORMED:
            return None

    def _find_origin(self, events: list[Any]) -> int:
        """`ts` is cut to whole microseconds, which breaks nesting; `start_time` is not."""
        origins = [
            nanoseconds(event["ts"]) - offset
            for event in events
            if (offset := self._offset(event)) is not None
            and type(event.get("ts")) is int
            and abs(event["ts"]) < 2**51
        ]
        typical = sorted(origins)[len(origins) // 2] if origins else 0
        return max((origin for origin in origins if origin < typical + 1000), default=0)

    def slice(self, event: Event, start: int, end: int | None) -> None:
        kind, args = text(event.get("cat", "")), event.get("args") or _NO_ARGS
        name = _PADDLE_DURATION.sub("", event["name"])
        if kind.endswith("KernelLaunch"):
            pid, tid = self.place(event)
            api = name.removesuffix(_LAUNCH_SUFFIX)
            self.builder.launch(api, start, end, pid=pid, tid=tid, event=kind)
        elif kind in _DEVICE_EVENTS:
            args = {"device": event.get("pid")} | args
            self.device_event(name, kind, args, start, end, timer="paddle")
        else:
            correlation = integer(args.get(self.correlation_key))
            self.span(event, name, start, end, kind, correlation=correlation)

    def instant(self, event: Event) -> None:
        kind = event.get("cat")
        if kind not in _PADDLE_MEMORY:
            super().instant(event)
            return
        args = event["args"]
        total = "reserved" if kind.startswith("Reserved") else "allocated"
        self.mark(
            "memory",
            event,
            event=kind,
            place=text(args["place"]).removeprefix("Place(").removesuffix(")"),
            address=integer(args.get("addr")),
            size=integer(abs(args["increase_bytes"])),
            current=integer(args.get(f"current_{total}")),
            peak=integer(args.get(f"peak_{total}")),
        )


class ExportReader(_DeviceReader):
    """What `tracebind export` wrote. Results and the links of syncs are not in it."""

    def __init__(self, path: Path, stream: EventStream, rank: int) -> None:
        super().__init__(path, stream, rank)
        self._configs: dict[str, Config | None] = {}
        # The notes are of the whole file, so only the reader of its first rank has them.
        notes = stream.header.pop("otherData", {})
        warnings = notes.get("warnings")
        lost = max(0, integer(notes.get("lost")) or 0)
        for warning in warnings if isinstance(warnings, list) else ():
            self.builder.warn(str(warning), lost)
            lost = 0

    def slice(self, event: Event, start: int, end: int | None) -> None:
        kind, name = text(event["cat"]), text(event["name"])
        args = event.get("args") or _NO_ARGS
        status = args.get("status") if args.get("status") in STATUSES else None
        end = None if status == "in_flight" else end
        step = integer(args.get("step"))
        if "api" in args:
            pid, tid = self.place(event)
            self.builder.launch(
                text(args["api"]),
                start,
                end,
                pid=pid,
                tid=tid,
                event=kind,
                name=name.removesuffix(_LAUNCH_SUFFIX),
                step=step,
                status=status,
                config=self._config(args.get("config")),
            )
        elif kind in _DEVICE_EVENTS and args.keys() & {"stream", "device"}:
            named = {
                key: text(args[key]) for key in ("stream_name", "timer") if key in args
            }
            self.device_event(name, kind, args, start, end, step=step, **named)
        elif kind not in ("Sync", "Warning"):
            kind = "CudaRuntime" if kind in _RUNTIME else kind
            facts = {"status": status, "correlation": integer(args.get("correlation"))}
            self.span(event, name, start, end, kind, step=step, **facts)

    def instant(self, event: Event) -> None:
        if event.get("cat") != "Warning":
            super().instant(event)

    def _config(self, line: Any) -> Config | None:
        if not isinstance(line, str):
            return None
        if line not in self._configs:
            try:
                self._configs[line] = parse_config(line)
            except ConfigError:
                self._configs[line] = None
        return self._configs[line]
