"""The operations of which generated programs are made."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from threading import current_thread, main_thread
from typing import Any

from ...generated.records import SyncOp
from ..devices.timeline import running
from . import ambient
from .events import Cancelled, Event, NamedEvents
from .values import Handle, Value, prepare, resolve
from .workers import Worker

_launches = itertools.count(1)


class Stream:
    """One program's use of a stream. Each operation is queued and returns at once.

    Users check in generated programs, so what these call must keep its meaning.
    """

    def __init__(self, worker: Worker, named: NamedEvents) -> None:
        self._worker = worker
        self._named = named
        self._outcome = named.outcome
        self._ambient = ambient.capture()
        backend = worker.backend
        if backend is not None and (inputs := backend.caller_event()) is not None:
            self._submit(lambda: backend.wait(inputs))

    @property
    def native(self) -> Any:
        """The OpenCL queue or the CUDA stream."""
        name = self._worker.lane.name
        if self._worker.backend is None:
            raise ValueError(
                f'an instruction takes "$stream", but the stream "{name}" is a worker '
                f"thread. Give it a device: MicroBatch({{{name!r}: queue}})"
            )
        return self._worker.backend.native

    def launch(self, kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Value:
        worker, value = self._worker, Value()
        lane, backend = worker.lane, worker.backend
        positional = self._prepare(args)
        keywords = self._prepare(tuple(kwargs.values())) if kwargs else ()
        names = tuple(kwargs)

        def call() -> None:
            args = list(map(resolve, positional))
            kwargs = dict(zip(names, map(resolve, keywords), strict=True))
            lane.launch_ns = 0
            running.lane = lane
            try:
                if backend is None:
                    value.content = kernel(*args, **kwargs)
                else:
                    value.content = backend.launch(kernel, args, kwargs)
            finally:
                running.lane = None
                worker.clock[lane.id] = next(_launches)
                if worker.waits:
                    _trace_waits(worker, lane.launch_ns)

        in_context = self._ambient
        self._submit(lambda: in_context(call))
        return value

    def unpack(self, value: Value, count: int) -> list[Value]:
        parts = [Value() for _ in range(count)]

        def split() -> None:
            items = list(itertools.islice(resolve(value), count + 1))
            if len(items) != count:
                found = "more" if len(items) > count else len(items)
                raise ValueError(f'"out" names {count} results, but there are {found}')
            for part, item in zip(parts, items, strict=True):
                part.content = item

        self._submit(split)
        return parts

    def record(self, name: str) -> Event:
        """Record an event for this program's other streams. `name` only labels it."""
        return self._record(Event(name, self._outcome))

    def publish(self, name: str) -> Event:
        """Record the micro-batch's event of this name."""
        return self._record(self._named.claim(name))

    def wait(self, event: Event | str) -> None:
        if isinstance(event, str):
            event = self._named.expect(event, self._worker.lane.name)
        self._wait(event, needed=True)

    def output(self, value: Any, name: str) -> Handle[Any]:
        """A handle that is ready once the stream has got here."""
        (source,) = self._prepare((value,))
        result, event = Value(), Event(name, self._outcome)

        def hand_over() -> None:
            result.content = resolve(source)
            _reach(self._worker, event)

        self._submit(hand_over)
        return Handle(result, event)

    def _record(self, event: Event) -> Event:
        def record() -> None:
            _reach(self._worker, event)
            event.trace()

        self._submit(record)
        return event

    def _prepare(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Handles come from programs that the generator could not order before ours."""
        events: list[Event] = []
        prepared = tuple([prepare(argument, events) for argument in arguments])
        for event in events:
            self._wait(event, needed=False)
        return prepared

    def _wait(self, event: Event, needed: bool) -> None:
        worker, outcome = self._worker, self._outcome
        lane, backend, clock = worker.lane, worker.backend, worker.clock

        def follows() -> bool:
            return all(clock.get(key, 0) >= at for key, at in event.clock.items())

        def wait() -> None:
            if not needed and event.is_set and follows():
                return
            since = lane.mark()
            deadline = time.monotonic() + outcome.timeout
            if not event.await_set(outcome, deadline):
                raise outcome.time_out(lane.name, event)
            if not needed and follows():
                return
            if backend is not None and _share_domain(worker, event):
                backend.wait(event.native)
                outcome.add_device_wait(lane.name, event)
            elif not event.await_done(outcome, deadline):
                raise outcome.time_out(lane.name, event)
            for key, at in event.clock.items():
                clock[key] = max(at, clock.get(key, 0))
            if (moment := lane.mark(since)) is not None:
                event.trace()
                worker.waits.append((moment, event))

        ready = event.is_set and (event.backend is None or _share_domain(worker, event))
        self._submit(wait, may_block=not ready)

    def _submit(self, operation: Callable[[], None], may_block: bool = False) -> None:
        outcome, name = self._outcome, self._worker.lane.name

        def job() -> None:
            try:
                if outcome.error is None:
                    operation()
            except Cancelled:
                pass
            except BaseException as error:
                if hasattr(error, "add_note"):
                    error.add_note(f'on the stream "{name}" of a static program')
                outcome.fail(error)
                # Ctrl-C must stop the caller now, not when it next asks for a result.
                if (
                    not isinstance(error, Exception)
                    and current_thread() is main_thread()
                ):
                    raise

        self._worker.submit(job, may_block)


def _share_domain(worker: Worker, event: Event) -> bool:
    ours, theirs = worker.backend, event.backend
    return ours is not None and theirs is not None and ours.domain == theirs.domain


def _reach(worker: Worker, event: Event) -> None:
    # Marked first, so that no waiter seems to pass before the record.
    if (moment := worker.lane.mark()) is not None:
        event.unwritten.append((moment, worker.lane.launch_ns))
    if worker.backend is not None:
        event.native = worker.backend.record()
        event.backend = worker.backend
    event.clock = worker.clock.copy()
    event.set()


def _trace_waits(worker: Worker, launch_ns: int) -> None:
    for moment, event in worker.waits:
        moment.write(SyncOp.Wait, event.id, event.name, launch_ns)
    worker.waits.clear()


def record_end(worker: Worker, named: NamedEvents) -> Event:
    """An event after all that the stream was given, which is set after a failure too."""
    event = Event(f"end of {worker.lane.name}", named.outcome)

    def job() -> None:
        try:
            _trace_waits(worker, 0)
            _reach(worker, event)
        except BaseException as error:
            named.outcome.fail(error)
            event.set()
        worker.lane.launch_ns = 0

    worker.submit(job)
    return event
