"""Settings of the calling thread that change what a kernel computes."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable
from typing import Any

Ambient = Callable[[Callable[[], None]], None]


def capture() -> Ambient:
    """Return a function that runs a job, on any thread, as if on this one."""
    run = contextvars.copy_context().run
    torch = sys.modules.get("torch")
    if not hasattr(torch, "is_inference_mode_enabled"):
        return run
    modes = _torch_modes(torch)
    return (lambda job: run(_under, modes, job)) if modes else run


def _torch_modes(torch: Any) -> list[Callable[[], Any]]:
    modes: list[Callable[[], Any]] = []
    if torch.is_inference_mode_enabled():
        modes.append(torch.inference_mode)
    if not torch.is_grad_enabled():
        modes.append(torch.no_grad)
    for device in ("cpu", "cuda"):
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            modes.append(functools.partial(torch.autocast, device, dtype))
    return modes


def _under(modes: list[Callable[[], Any]], job: Callable[[], None]) -> None:
    with contextlib.ExitStack() as stack:
        for mode in modes:
            stack.enter_context(mode())
        job()
