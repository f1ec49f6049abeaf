"""Parses a Chrome trace file: gzipped or not, in any Unicode encoding, whole or cut."""

from __future__ import annotations

import codecs
import gc
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ..errors import TraceError
from ..units import counted, size

_PIECE = 1 << 20
_LARGEST = 4 << 30
# Real traces shrink 10 to 40 times.
_FREE_EXPANSION, _MOST_EXPANSION = 64 << 20, 200
_MOST_DAMAGED = 100
_GAP = re.compile(r"[\s,]*")
_COLON = re.compile(r"\s*:\s*")
_NEXT_EVENT = re.compile(r'\}\s*,\s*(?=\{\s*")')
# Doubles cannot hold microseconds since 1970 to the nanosecond.
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
_UNREADABLE = (ValueError, ArithmeticError, RecursionError)


class Document(NamedTuple):
    """Fractions in `events` are `Decimal`. `problem` says what could not be read."""

    events: list[Any]
    header: dict[str, Any]
    problem: str | None = None
    cut: bool = False


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsing makes millions of objects and no cycles, so collecting only slows it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_events(path: Path) -> Document:
    """The events of a file, and its other keys. A cut file gives what is whole."""
    faults: list[str] = []
    text = "".join(pieces(path, faults)).lstrip()
    with collector_paused():
        try:
            whole = _DECODER.decode(text)
        except _UNREADABLE:
            whole = _Salvage(text)
    if isinstance(whole, _Salvage):
        events, header, cut = whole.events, whole.header, whole.cut
        if whole.damaged:
            faults.append(f"left out {counted(whole.damaged, 'damaged event')}")
        if cut:
            kept = counted(len(events), "whole event")
            faults = [f"it is cut or damaged after {kept}; the rest is lost"]
    else:
        header, cut = whole if isinstance(whole, dict) else {}, False
        events = header.pop("traceEvents", whole)
    if not isinstance(events, list):
        raise TraceError(f"{path}: this JSON has no list of trace events")
    return Document(events, header, "; ".join(faults) or None, cut)


def pieces(path: Path, faults: list[str] | None = None) -> Iterator[str]:
    """A file's text, a piece at a time. What is wrong with its gzip goes in `faults`."""
    limit = min(_LARGEST, _FREE_EXPANSION + _MOST_EXPANSION * path.stat().st_size)
    decoder = None
    length = 0
    with path.open("rb") as file:
        if file.peek(2).startswith(b"\x1f\x8b"):
            chunks = _inflated(file, [] if faults is None else faults)
        elif path.stat().st_size > _LARGEST:
            raise TraceError(f"{path}: a JSON trace may be at most {size(_LARGEST)}")
        else:
            chunks = iter(lambda: file.read(_PIECE), b"")
        for chunk in filter(None, chunks):
            length += len(chunk)
            if length > limit:
                raise TraceError(f"{path}: it expands to more than {size(limit)}")
            if decoder is None:
                encoding = json.detect_encoding(chunk)
                decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
            yield decoder.decode(chunk)


def _inflated(file: BinaryIO, faults: list[str]) -> Iterator[bytes]:
    """Unlike `gzip`, gives all that comes before a cut."""
    data = file.read(_PIECE >> 4)
    while data.strip(b"\0"):
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
        while not inflater.eof:
            try:
                chunk = inflater.decompress(data, _PIECE)
            except zlib.error:
                faults.append(
                    "its gzip data is damaged, so events may be wrong or lost"
                )
                return
            yield chunk
            data = inflater.unconsumed_tail or file.read(_PIECE >> 4)
            if not data and not chunk and not inflater.eof:
                faults.append("its gzip data is cut")
                return
        data = inflater.unused_data + (b"" if inflater.unconsumed_tail else data)


class _Salvage:
    """Reads a file that is not valid JSON one event at a time."""

    def __init__(self, text: str) -> None:
        self.events: list[Any] = []
        self.header: dict[str, Any] = {}
        self.damaged = 0
        self.cut = True
        self._text, self._at = text, 1
        if text.startswith("["):
            self._read_events()
            return
        self._read_keys()
        if start := re.compile(r'"traceEvents"\s*:\s*\[').search(text, self._at):
            self._at = start.end()
            self._read_events()
            self._read_keys()

    def _skip(self, pattern: re.Pattern[str]) -> str:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        value, self._at = _DECODER.raw_decode(self._text, self._at)
        return value

    def _read_keys(self) -> None:
        while self._skip(_GAP) == '"':
            if self._text.startswith('"traceEvents"', self._at):
                return
            try:
                key = self._value()
                self._skip(_COLON)
                self.header[key] = self._value()
            except _UNREADABLE:
                return

    def _read_events(self) -> None:
        while (letter := self._skip(_GAP)) not in ("]", ""):
            try:
                if letter != "{":
                    raise ValueError("an event is an object")
                self.events.append(self._value())
            except _UNREADABLE:
                following = _NEXT_EVENT.search(self._text, self._at)
                if following is None or self.damaged == _MOST_DAMAGED:
                    return
                self.damaged += 1
                self._at = following.end()
        self.cut = not letter
        self._at += 1
