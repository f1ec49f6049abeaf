"""Runs the jobs of one stream in order."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from ..devices.identity import stream_id
from ..devices.lanes import Lane, Moment
from .backends import Backend
from .events import Event

# It never raises, unless it is interrupted on the caller's thread.
Job = Callable[[], None]

_IDLE_S = 1.0


class Worker:
    """Its thread starts when there is work, and ends after a second without any.

    A device's jobs only queue commands, so they run on the caller's thread until one
    has to wait on the host.
    """

    def __init__(self, name: str, backend: Backend | None = None) -> None:
        self.backend = backend
        if backend is None:
            self.lane = Lane(name, stream_id(object()), None, None)
        else:
            self.lane = Lane(name, backend.id, backend.timer, backend.native)
        # For each stream, the latest launch that this one is known to follow.
        self.clock: dict[int, int] = {}
        # Waits whose records will name the next launch.
        self.waits: list[tuple[Moment, Event]] = []
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._unfinished = 0
        self._alive = False
        self._state = threading.Lock()
        self._turn = threading.Lock()

    def submit(self, job: Job, may_block: bool = False) -> None:
        with self._state:
            if self.backend is None or may_block or self._unfinished:
                if not self._alive:
                    name = f"stream {self.lane.name}"
                    threading.Thread(target=self._serve, name=name, daemon=True).start()
                    self._alive = True
                self._unfinished += 1
                self._jobs.put(job)
                return
            self._unfinished += 1
            self._turn.acquire()
        self._finish(job)

    def _finish(self, job: Job) -> None:
        try:
            job()
        finally:
            self._turn.release()
            with self._state:
                self._unfinished -= 1

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_IDLE_S)
            except Empty:
                with self._state:
                    if self._jobs.empty():
                        self._alive = False
                        return
                continue
            self._turn.acquire()
            self._finish(job)
            del job


# Reused, so that a name stays one stream and one thread in a trace.
_idle: dict[str, list[Worker]] = {}
os.register_at_fork(after_in_child=_idle.clear)


def lease(name: str) -> Worker:
    try:
        return _idle[name].pop()
    except LookupError:
        return Worker(name)


def release(worker: Worker) -> None:
    if worker.backend is None:
        worker.clock.clear()
        _idle.setdefault(worker.lane.name, []).append(worker)
