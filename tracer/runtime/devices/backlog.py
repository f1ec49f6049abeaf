"""Work that devices have not finished yet, and the count of what was lost."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from .. import records
from .timers import DeviceEvent, DeviceTimer, UntimedError

# Writes the records for finished work, given the launch that it belongs to.
Sink = Callable[[Sequence[DeviceEvent], int], None]
Entry = tuple[DeviceTimer, Any, Sink, int]

# How long the end of a window waits while no work at all finishes.
PATIENCE_S = 10.0
_INTERVAL_NS = 2_000_000
_FIRST_SWEEP = 4096
_MOST_REASONS = 32


class Backlog:
    """Launches collect for each other, at most every 2 ms.

    A thread of our own would take the GIL from the program, make `fork` unsafe and
    query events in the middle of a CUDA graph capture.
    """

    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self._lock = threading.Lock()
        self._due_ns = 0
        self._sweep_at = _FIRST_SWEEP
        self._stalled = 0
        self._untold: dict[str, int] = {}

    def add(self, entry: Entry, time_ns: int) -> None:
        self._entries.append(entry)
        if time_ns >= self._due_ns:
            self.collect()

    def collect(self) -> None:
        """Write finished work, oldest first. Never blocks."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            entries = self._entries
            while entries and self._settle(*entries[0]):
                entries.popleft()
            # One stuck stream must not make the others' events pile up behind it.
            if len(entries) >= self._sweep_at:
                self._sweep()
                self._sweep_at = max(_FIRST_SWEEP, 2 * len(entries))
            self._due_ns = records.now() + _INTERVAL_NS
        finally:
            self._lock.release()

    def drain(self) -> None:
        """Wait for all work, unless the devices stop making progress."""
        with self._lock:
            deadline = time.monotonic() + PATIENCE_S
            pause = 50e-6
            while self._entries:
                if self._sweep():
                    deadline = time.monotonic() + PATIENCE_S
                    self._stalled = 0
                elif time.monotonic() >= deadline or self._stalled >= len(self):
                    self._stalled = len(self)
                    return
                else:
                    time.sleep(pause)
                    pause = min(2 * pause, 0.005)

    def close(self) -> None:
        self.drain()
        if unfinished := len(self):
            self._entries.clear()
            records.notice(
                f"Device time is missing for {unfinished} launches or waits: their "
                f"work had not finished {PATIENCE_S:g} s after the recording ended",
                unfinished,
            )
        for reason, count in self._untold.items():
            if count:
                records.notice(
                    f"Device time is missing {count} more times: {reason}", count
                )
        self._untold.clear()

    def lose(self, error: Exception) -> None:
        """Tell of a reason at once, and of its repeats at the end."""
        if not isinstance(error, UntimedError) and records.raised_by_signal(
            error.__traceback__
        ):
            raise error
        reason = str(error)
        if not isinstance(error, UntimedError):
            reason = f"the timer raised {type(error).__name__}: {reason}"
        if reason not in self._untold and len(self._untold) >= _MOST_REASONS:
            reason = "the timer failed for other reasons"
        if reason in self._untold:
            self._untold[reason] += 1
        else:
            self._untold[reason] = 0
            records.notice(f"Device time is missing: {reason}", 1)

    def __len__(self) -> int:
        return len(self._entries)

    def _settle(
        self, timer: DeviceTimer, work: Any, sink: Sink, launch_ns: int
    ) -> bool:
        try:
            events = timer.poll(work)
            if events is None:
                return False
            sink(events, launch_ns)
        except Exception as error:
            self.lose(error)
        return True

    def _sweep(self) -> bool:
        """Look at every entry, and say whether any had finished."""
        entries = self._entries
        count = len(entries)
        unfinished = []
        try:
            for _ in range(count):
                if not self._settle(*entries[0]):
                    unfinished.append(entries[0])
                entries.popleft()
        finally:
            entries.extendleft(reversed(unfinished))
        return len(unfinished) < count
