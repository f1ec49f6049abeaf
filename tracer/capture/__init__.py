"""Whole-framework capture, the frameworks' memory events, and the API tracer."""

from __future__ import annotations

from ..runtime.extensions import Extension

FRAMEWORKS = ("torch", "paddle")


def extensions(capture: str | None, memory: bool) -> list[Extension]:
    """What a recording needs for `Profiler(capture=..., profile_memory=...)`."""
    if capture is not None and capture not in FRAMEWORKS:
        raise ValueError(f'capture must be "torch", "paddle" or None, not {capture!r}')
    return []
