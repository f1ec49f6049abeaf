"""Whole-framework capture, the frameworks' memory events, and the API tracer."""

from __future__ import annotations

import sys

from ..runtime.extensions import Extension

FRAMEWORKS = ("torch", "paddle")


def extensions(capture: str | None, memory: bool) -> list[Extension]:
    """What a recording needs for `Profiler(capture=..., profile_memory=...)`.

    Memory events cover the captured framework, and any that is already imported.
    """
    if capture is not None:
        _require(capture)
    chosen: list[Extension] = []
    if capture == "torch":
        from .pytorch.extension import TorchCapture

        chosen.append(TorchCapture())
    if memory and sys.modules.get("torch"):
        from .pytorch.memory import TorchMemory

        chosen.append(TorchMemory())
    if capture == "paddle":
        from .paddle_profiler import PaddleCapture

        chosen.append(PaddleCapture())
    if memory and sys.modules.get("paddle"):
        from .paddle_profiler import PaddleMemory

        chosen.append(PaddleMemory())
    return chosen


def _require(framework: str) -> None:
    if framework not in FRAMEWORKS:
        raise ValueError(
            f'capture must be "torch", "paddle" or None, not {framework!r}'
        )
    try:
        __import__(framework)
    except ModuleNotFoundError as error:
        if error.name != framework:
            raise
        raise ModuleNotFoundError(
            f'capture="{framework}" needs the "{framework}" extra:'
            f' pip install ".[{framework}]"',
            name=framework,
        ) from None
