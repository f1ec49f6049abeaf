"""Puts a dispatch mode on the stacks of threads, and takes it off again.

Each thread has a stack that only it can change. The mode goes at the bottom, so that
the program's own modes come and go above it in any order.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from .dynamo import never_compiled

_C: Any = torch._C


class _Guest:
    """Lives in a thread's locals, and removes the mode as the thread ends.

    A mode left on the stack would be released after Python has let go of the thread,
    which aborts the process if that is shutting down.
    """

    def __init__(self, mode: object) -> None:
        self._mode = mode
        self._thread = threading.get_ident()
        # Module globals may be gone when `__del__` runs.
        self._ident, self._finalizing = threading.get_ident, sys.is_finalizing

    def __del__(self) -> None:
        if self._ident() == self._thread and not self._finalizing():
            _remove(self._mode)


class ModeThreads:
    """The threads that one mode is on."""

    def __init__(self, mode: object) -> None:
        self._mode = mode
        self._local = threading.local()
        self._following = False
        self._their_hook: Callable[..., Any] | None = None
        # A thread that keeps the mode must keep its guest, which lives in `_local`.
        vars(mode)["_threads"] = self

    def join(self) -> None:
        """Put the mode on the calling thread, unless it is there."""
        # The autograd engine would put the earlier stack back after the running node.
        if not hasattr(self._local, "guest") and _C._current_graph_task_id() < 0:
            self._local.guest = _Guest(self._mode)
            modes = _pop_all()
            _push_all([self._mode, *(m for m in modes if m is not self._mode)])

    def leave(self) -> None:
        vars(self._local).pop("guest", None)

    def follow_new_threads(self) -> None:
        self._following = True
        self._their_hook = threading.getprofile()
        threading.setprofile(self._on_new_thread)

    def stop_following(self) -> None:
        self._following = False
        if threading.getprofile() == self._on_new_thread:
            threading.setprofile(self._their_hook)

    def _on_new_thread(self, frame: Any, event: str, argument: Any) -> None:
        sys.setprofile(self._their_hook)
        if self._following:
            self.join()
        if self._their_hook is not None:
            self._their_hook(frame, event, argument)


def remove_soon(mode: object) -> None:
    """From inside `mode`, where it is off the stack, arrange for its removal."""

    @never_compiled
    def on_next_event(frame: Any, event: str, argument: Any) -> None:
        if mode in _modes():
            sys.setprofile(None)
            _remove(mode)

    if sys.getprofile() is None:
        sys.setprofile(on_next_event)


def _modes() -> list[Any]:
    """The stack from its bottom, less the tracing modes that PyTorch keeps apart."""
    stack = map(_C._get_dispatch_stack_at, range(_C._len_torch_dispatch_stack()))
    return [mode for mode in stack if not hasattr(mode, "_mode_key")]


def _pop_all() -> list[Any]:
    modes = _modes()
    for _ in modes:
        _C._pop_torch_dispatch_stack(None)
    return modes


def _push_all(modes: list[Any]) -> None:
    for mode in modes:
        _C._push_on_torch_dispatch_stack(mode)


def _remove(mode: object) -> None:
    _push_all([other for other in _pop_all() if other is not mode])
