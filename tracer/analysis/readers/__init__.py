"""Finds the reader for a path by what it holds. A reader is a module with `find`."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import TraceError
from ..part import Source
from ..trace import Trace

# Chrome is last, as other tools' folders hold Chrome files too.
_READERS = ("recorded", "mindspore", "chrome")


def sources(path: str | os.PathLike[str]) -> list[Source]:
    """What a file or folder holds, by rank, found without reading its events."""
    path = Path(path)
    if not path.exists():
        raise TraceError(f"{path}: no such file or folder")
    for name in _READERS:
        found: list[Source] = importlib.import_module(f".{name}", __name__).find(path)
        if found:
            return sorted(found, key=lambda source: (source.rank, source.files))
    raise TraceError(f"{path}: {_why_no_trace(path)}")


def load(
    path: str | os.PathLike[str] | Sequence[Source], rank: int | None = None
) -> Trace:
    """Open a trace of ours, PyTorch's, Paddle's or MindSpore's, or one rank of it."""
    if isinstance(path, (str, os.PathLike)):
        found, where = sources(path), Path(path)
    else:
        found, where = list(path), path[0].files[0].parent
    chosen = [source for source in found if rank in (None, source.rank)]
    # A lone file may be an export of several ranks, which only reading it shows.
    chosen = chosen or (found if len(found) == 1 else [])
    read = [part for source in chosen for part in source.read(source)]
    parts = [part for part in read if rank in (None, part.rank)]
    if not parts:
        ranks = {source.rank for source in found} | {part.rank for part in read}
        listed = ", ".join(map(str, sorted(ranks)))
        raise TraceError(f"{where}: there is no rank {rank}; it has {listed}")
    notes = []
    if chosen[0].format == "tracebind":
        from .recorded import folder_notes

        notes = folder_notes(where, parts)
    return Trace(parts, where, notes)


def _why_no_trace(path: Path) -> str:
    kinds = "tracebind, PyTorch, Paddle or MindSpore trace"
    if not path.is_dir():
        empty = path.is_file() and not path.stat().st_size
        return "the file is empty" if empty else f"this is not a {kinds}"
    if not any(path.iterdir()):
        return "the folder is empty, so it holds no trace"
    if inner := sorted({file.parent.name for file in path.glob("*/*.tbtrace")}):
        return f"this folder holds traces, but is not one; name one, such as {path / inner[0]}"
    return f"this folder holds no {kinds}"
