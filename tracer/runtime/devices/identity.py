"""Small numbers for streams, contexts and events, the same for timers and executors."""

from __future__ import annotations

import itertools
from collections.abc import Hashable

# The device of worker threads, and on it the stream that stands for the caller.
THREAD_DEVICE = -1
HOST_STREAM = 0


class Numbering:
    """Drivers' handles are pointers, which no viewer shows well and some overflow."""

    def __init__(self, first: int) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._next = itertools.count(first)

    def __call__(self, handle: Hashable) -> int:
        if handle not in self._numbers:
            self._numbers.setdefault(handle, next(self._next))
        return self._numbers[handle]


stream_id = Numbering(HOST_STREAM + 1)
context_id = Numbering(1)
event_ids = itertools.count(1)
