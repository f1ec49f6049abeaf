"""Reads tracebind's own traces; docs/trace-format.md describes them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ....generated.records import FORMAT_VERSION
from ...errors import TraceError
from ...part import Part, Source
from .process import RecordedProcess
from .segment import MAGIC, parse_object, read_header

_NAME = re.compile(r"rank(\d{1,9})\.(\d{1,10})\.(.+)\.(\d+)\.tbtrace")
_INFO = re.compile(r"profiler_info_(\d{1,9})\.json")


def find(path: Path) -> list[Source]:
    """A source for each rank of a folder, or for one process file."""
    if not path.is_dir():
        return [_source(_rank(path), [path])] if _is_ours(path) else []
    ranks: dict[int, list[Path]] = {}
    for file in sorted(path.iterdir()):
        if file.suffix == ".tbtrace" and _is_ours(file):
            ranks.setdefault(_rank(file), []).append(file)
        elif (match := _INFO.fullmatch(file.name)) and "format_version" in _info(file):
            ranks.setdefault(int(match[1]), []).append(file)
    return [_source(rank, files) for rank, files in ranks.items()]


def folder_notes(path: Path, parts: Sequence[Part]) -> list[str]:
    """What to say about a trace as a whole."""
    notes = list(dict.fromkeys(note for part in parts for note in _thinned(part.info)))
    surveys = [found for part in parts for found in part.timeline.surveys]
    if not any(found.launches or found.spans for found in surveys):
        notes.append(f"{path}: the trace has no launches{_why_empty(parts)}")
    runs = [
        run for run in path.glob("run-*") if run.name[4:].isdecimal() and run.is_dir()
    ]
    if runs:
        newest = max(runs, key=lambda run: int(run.name[4:]))
        notes.append(
            f"{path} holds {len(runs) + 1} runs, and this is the first; the newest is {newest}"
        )
    return notes


def _source(rank: int, files: list[Path]) -> Source:
    return Source("tracebind", rank, tuple(files), _read)


def _read(source: Source) -> list[Part]:
    info_path = source.files[0].with_name(f"profiler_info_{source.rank}.json")
    info = _info(info_path)
    version = info.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TraceError(
            f"{info_path}: this trace has format version {version}, and this tracebind "
            f"reads up to {FORMAT_VERSION}; upgrade tracebind"
        )
    processes: dict[tuple[int, str], dict[int, Path]] = {}
    for file in source.files:
        if match := _NAME.fullmatch(file.name):
            processes.setdefault((int(match[2]), match[3]), {})[int(match[4])] = file
        elif file != info_path:
            processes[0, file.name] = {0: file}
    parts: list[Part] = [
        RecordedProcess([files[n] for n in sorted(files)], source.rank, pid, info)
        for (pid, _), files in sorted(processes.items())
    ]
    if not parts:
        parts.append(RecordedProcess([], source.rank, 0, info))
        parts[0].warnings.append(f"{info_path}: the rank's .tbtrace files are missing")
    return parts


def _is_ours(file: Path) -> bool:
    # One with our name is ours even when it is cut inside its header, or just deleted.
    if _NAME.fullmatch(file.name):
        return True
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def _rank(file: Path) -> int:
    if match := _NAME.fullmatch(file.name):
        return int(match[1])
    with file.open("rb") as stream:
        header = read_header(file, stream.fileno())
    return header.rank if header else 0


def _info(file: Path) -> dict[str, Any]:
    return (parse_object(file.read_bytes()) or {}) if file.is_file() else {}


def _options(info: Any) -> dict[str, Any]:
    options = info.get("options")
    return options if isinstance(options, dict) else {}


def _thinned(info: Any) -> list[str]:
    return []


def _why_empty(parts: Sequence[Part]) -> str:
    return ""
