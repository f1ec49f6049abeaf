"""Times OpenCL commands by the timestamps of the events that launches return."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from ...generated.events import TracerEventType
from ...generated.records import SyncOp
from ..records import now
from .identity import context_id, event_ids, stream_id
from .lanes import write_sync
from .timers import DeviceEvent, StreamTimer, UntimedError

_Event = cl.Event
_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_QUEUE = cl.event_info.COMMAND_QUEUE
_TYPE = cl.event_info.COMMAND_TYPE
_QUEUED = cl.profiling_info.QUEUED
_START = cl.profiling_info.START
_END = cl.profiling_info.END

_SAMPLE_EVERY_NS = 100_000_000
# An event that was queued this long before a launch is not that launch's work.
_STALE_NS = 1_000_000
_MOST_QUEUES = 64
_REMEMBERED = 4096


def _event_type(command: str) -> TracerEventType | None:
    if command in ("MARKER", "BARRIER", "USER"):
        return None
    if "FILL" in command:
        return TracerEventType.Memset
    if any(
        word in command for word in ("READ", "WRITE", "COPY", "CPY", "MAP", "MIGRATE")
    ):
        return TracerEventType.Memcpy
    return TracerEventType.Kernel


_EVENT_TYPES = {
    getattr(cl.command_type, name): _event_type(name)
    for name in dir(cl.command_type)
    if name.isupper()
}


def queue_id(queue: Any) -> int:
    return stream_id(("opencl", queue.int_ptr))


class _Sample:
    """Finds the offset of a device's clock without waiting for the device.

    A marker's `queued` stamp is taken during its enqueue, between two readings of the
    host's clock. The markers go on the launch's own queue, so they finish with it.
    """

    def __init__(self, queue: Any, clock: _Clock) -> None:
        self._clock = clock
        self._markers = [(now(), cl.enqueue_marker(queue), now()) for _ in range(3)]
        self.expires_ns = now() + _SAMPLE_EVERY_NS
        self.offset: int | None = None

    def read(self) -> int | None:
        markers = self._markers
        if markers and all(each.get_info(_STATUS) <= 0 for _, each, _ in markers):
            stamps = [
                (a, each.get_profiling_info(_QUEUED), b) for a, each, b in markers
            ]
            low = max(before - queued for before, queued, _ in stamps)
            high = min(after - queued for _, queued, after in stamps)
            # Moving only as far as drift demands keeps neighbouring events in order.
            known = low if self._clock.offset is None else self._clock.offset
            self.offset = self._clock.offset = min(max(known, low), high)
            self._markers = []
        return self.offset


class _Clock:
    """Shared by a device's queues, so that their events line up exactly."""

    offset: int | None = None


class _Queue:
    def __init__(self, queue: Any, clock: _Clock) -> None:
        # Held so that no other queue can be given its address.
        self.queue = queue
        self.clock = clock
        self.sample: _Sample | None = None
        self.id = queue_id(queue)
        self.context = context_id(queue.context.int_ptr)
        devices = queue.device.platform.get_devices()
        self.device = devices.index(queue.device) if queue.device in devices else 0
        self.profiled = bool(
            queue.properties & cl.command_queue_properties.PROFILING_ENABLE
        )
        self.end_ns = 0


class Timer(StreamTimer):
    def __init__(self) -> None:
        self._queues: dict[int, _Queue] = {}
        self._clocks: dict[int, _Clock] = {}
        # Recent work by (address, queued stamp), since addresses are used again.
        self._recent: dict[tuple[int, int], tuple[DeviceEvent, int]] = {}
        self._older: dict[tuple[int, int], tuple[DeviceEvent, int]] = {}

    def before(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], declared: bool
    ) -> Any:
        # A declared wrapper may pass `wait_for` by position, where it comes last.
        waits = kwargs.get("wait_for") if kwargs else args[-1] if args else None
        if (
            type(waits) in (list, tuple)
            and waits
            and issubclass(type(waits[0]), _Event)
        ):
            return declared, [_plain(each) for each in waits]
        return declared, None

    def after(self, token: Any, launch_ns: int, result: Any) -> Any:
        event = result if type(result) is _Event else _event_of(result)
        if event is None:
            if token[0]:
                raise UntimedError(
                    "a launch on an OpenCL device returned no event. Return the "
                    'pyopencl.Event, or give an API that queues nothing "device: cpu"'
                )
            return None
        native = event.get_info(_QUEUE)
        if native is None:
            return None
        queue, sample = self._place(native, launch_ns)
        return event, queue, sample, launch_ns, token[1]

    def mark(self, stream: Any, since: Any = None) -> Any:
        queue, sample = self._place(stream, now())
        return cl.enqueue_marker(stream), queue, sample, None, since and since[0]

    def poll(self, work: Any) -> Sequence[DeviceEvent] | None:
        event, queue, sample, launch_ns, earlier = work
        status = event.get_info(_STATUS)
        if status < 0:
            raise UntimedError(f"an OpenCL command failed with status {status}")
        offset = sample.offset
        if status > 0 or (offset is None and (offset := sample.read()) is None):
            # Some drivers hold commands back until a flush.
            queue.queue.flush()
            return None
        stamp = event.get_profiling_info
        end = stamp(_END) + offset
        if launch_ns is None:
            start = (
                end if earlier is None else earlier.get_profiling_info(_END) + offset
            )
            return [DeviceEvent(start, end, 0, queue.device, queue.context, queue.id)]
        kind = _EVENT_TYPES.get(event.get_info(_TYPE), TracerEventType.Kernel)
        queued = stamp(_QUEUED)
        key = event.int_ptr, queued
        # An outer launch often returns the event of an inner one.
        if key in self._recent or key in self._older:
            return ()
        if launch_ns - queued - offset > _STALE_NS:
            return ()
        start = stamp(_START) + offset
        done = DeviceEvent(start, end, kind or 0, queue.device, queue.context, queue.id)
        if earlier:
            self._write_waits(
                earlier, done, max(queue.end_ns, queued + offset), launch_ns
            )
        queue.end_ns = end
        if len(self._recent) >= _REMEMBERED:
            self._older, self._recent = self._recent, {}
        self._recent[key] = done, launch_ns
        return () if kind is None else (done,)

    def wait(self, work: Any) -> Sequence[DeviceEvent]:
        work[0].wait()
        return super().wait(work)

    def _place(self, native: Any, time_ns: int) -> tuple[_Queue, _Sample]:
        queue = self._queues.get(native.int_ptr) or self._meet(native)
        if not queue.profiled:
            raise UntimedError(
                f"OpenCL queue {queue.id} has no timestamps. Create it with "
                "properties=pyopencl.command_queue_properties.PROFILING_ENABLE"
            )
        sample = queue.sample
        if sample is None or time_ns > sample.expires_ns:
            sample = queue.sample = _Sample(native, queue.clock)
        return queue, sample

    def _meet(self, native: Any) -> _Queue:
        if len(self._queues) >= _MOST_QUEUES:
            self._queues = {}
        clock = self._clocks.setdefault(native.device.int_ptr, _Clock())
        return self._queues.setdefault(native.int_ptr, _Queue(native, clock))

    def _write_waits(
        self, events: list[Any], held: DeviceEvent, since_ns: int, launch_ns: int
    ) -> None:
        """Turn the `wait_for` of a launch into records of its waits for other queues."""
        for event in events:
            try:
                key = event.int_ptr, event.get_profiling_info(_QUEUED)
            except cl.Error:
                continue
            source, source_ns = (
                self._recent.get(key) or self._older.get(key) or (held, 0)
            )
            if source.stream == held.stream:
                continue
            number = next(event_ids)
            name = f"event of queue {source.stream}"
            record = source._replace(start_ns=source.end_ns)
            write_sync(SyncOp.Record, record, number, name, source_ns)
            start = min(since_ns, held.start_ns)
            wait = held._replace(start_ns=start, end_ns=max(start, source.end_ns))
            write_sync(SyncOp.Wait, wait, number, name, launch_ns)


def _plain(event: Any) -> Any:
    """A copy's event holds its host array, and waits for the copy when it is freed."""
    return event if type(event) is _Event else _Event.from_int_ptr(event.int_ptr)


def _event_of(result: Any) -> Any:
    """The event that is, or is the last to belong to, what a launch returned."""
    kind = type(result)
    if issubclass(kind, _Event):
        return _plain(result)
    if kind is tuple:
        events = [each for each in result[:8] if issubclass(type(each), _Event)]
    elif any(base.__module__ == "pyopencl.array" for base in kind.__mro__):
        events = getattr(result, "events", [])
    else:
        return None
    return _plain(events[-1]) if events else None
