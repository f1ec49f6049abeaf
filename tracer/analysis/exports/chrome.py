"""Chrome's JSON trace format, one event a line."""

from __future__ import annotations

import json
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .pieces import Pieces, in_portions, write_rows
from .slices import NONE, Integers, Slices
from .timeline import Curve, Timeline
from .tracks import Track

_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":")
).encode
_FRACTIONS = pa.array([b".%03d" % nanoseconds for nanoseconds in range(1000)])
# HolisticTraceAnalysis knows only Kineto's names for the host calls that queue work.
_RUNTIME = "cuda_runtime"
_ENQUEUE = "cudaLaunchKernel"


def write(timeline: Timeline, file: BinaryIO) -> None:
    file.write(_header(timeline))
    named: set[Track] = set()
    for track, batch in timeline.slices():
        if track not in named:
            named.add(track)
            file.write(_describe(track))
        _write_slices(timeline, track, batch, file)
        _write_arrows(timeline, track, batch, file)
    for curve in timeline.curves():
        _write_curve(curve, file)
    # Tracks are met in no useful order, so their places are known only now.
    for place, track in enumerate(sorted(named)):
        file.write(
            _metadata(
                track.process.pid, track.tid, "thread_sort_index", sort_index=place
            )
        )
    file.write(b"\n]}\n")


def _json(value: Any) -> bytes:
    text = _encode(value)
    # Perfetto takes the quote after an escaped backslash for an escaped quote.
    if '\\\\"' in text:
        text = text.replace("\\\\", "\\u005c")
    return text.encode(errors="backslashreplace")


def _header(timeline: Timeline) -> bytes:
    trace = timeline.trace
    notes = {"exporter": "tracebind", "lost": trace.lost, "warnings": trace.warnings}
    text = b'{"schemaVersion":1,"displayTimeUnit":"ns",'
    text += b'"baseTimeNanoseconds":%d,\n' % timeline.tracks.unix_origin_ns
    if len(trace.ranks) == 1:
        # HolisticTraceAnalysis looks for the rank with a pattern that needs the space.
        text += b'"distributedInfo": {"rank": %d},\n' % trace.ranks[0]
    events = b"".join(
        _metadata(process.pid, 0, "process_name", name=process.title, rank=process.rank)
        + _metadata(process.pid, 0, "process_sort_index", sort_index=place)
        for place, process in enumerate(sorted(timeline.tracks.processes.values()))
    )
    return text + b'"otherData":%b,\n"traceEvents":[%b' % (_json(notes), events[1:])


def _metadata(pid: int, tid: int, what: str, /, **args: Any) -> bytes:
    event = {"ph": "M", "name": what, "ts": 0, "pid": pid, "tid": tid, "args": args}
    return b",\n" + _json(event)


def _describe(track: Track) -> bytes:
    return _metadata(track.process.pid, track.tid, "thread_name", name=track.name)


def _opening(track: Track, phase: str, name: str, category: str, **more: Any) -> bytes:
    """An event without its closing brace."""
    place = {"pid": track.process.pid, "tid": track.tid}
    return (
        b",\n"
        + _json({"ph": phase, "name": name, "cat": category, **place, **more})[:-1]
    )


def _write_slices(
    timeline: Timeline, track: Track, batch: Slices, file: BinaryIO
) -> None:
    instants = batch.labels[0].kind == "instant"
    phase, scope = ("i", {"s": "t"}) if instants else ("X", {})
    openings = []
    for label in batch.labels:
        name, args = timeline.title(label), timeline.details(label)
        category = _RUNTIME if label.event == "CudaRuntime" else label.event
        openings.append(_opening(track, phase, name, category, **scope, args=args)[:-1])
    launches = np.array([label.kind == "launch" for label in batch.labels])
    for opening, rows in in_portions(openings, batch):
        if instants:
            write_rows(file, [opening, b'},"ts":', *_microseconds(rows.start), b"}"])
            continue
        enqueues = launches[rows.label] & (rows.correlation != NONE)
        correlation = np.where(enqueues, NONE, rows.correlation)
        write_rows(file, _complete(opening, rows, correlation))
        if enqueues.any():
            args = {"status": "ok"}
            opening = _opening(track, "X", _ENQUEUE, _RUNTIME, args=args)[:-1]
            rows = rows[enqueues]
            write_rows(file, _complete(opening, rows, rows.correlation))


def _complete(opening: bytes | pa.Array, rows: Slices, correlation: Integers) -> Pieces:
    """Complete events, given their text up to the last of their fixed arguments."""
    return [
        opening,
        *_optional(b',"step":', rows.step),
        *_optional(b',"correlation":', correlation),
        b'},"ts":',
        *_microseconds(rows.start),
        b',"dur":',
        *_microseconds(rows.end - rows.start),
        b"}",
    ]


def _write_arrows(
    timeline: Timeline, track: Track, batch: Slices, file: BinaryIO
) -> None:
    arrows = timeline.arrows
    for phase, (rows, ids), more in (
        ("s", arrows.leaving(batch.key), {}),
        ("f", arrows.arriving(batch.key), {"bp": "e"}),
    ):
        if len(rows):
            kinds = [_opening(track, phase, k, k, **more) for k in ("launch", "wait")]
            opening = pa.array(kinds).take(arrows.wait[ids].astype(np.int8))
            time = _microseconds(batch.start[rows])
            write_rows(
                file, [opening, b',"id":', _decimal(ids + 1), b',"ts":', *time, b"}"]
            )


def _write_curve(curve: Curve, file: BinaryIO) -> None:
    event = {"ph": "C", "name": curve.name, "cat": "Counter", "pid": curve.process.pid}
    opening = b",\n" + _json(event)[:-1] + b',"tid":0,"ts":'
    series = b',"args":{"bytes":' if curve.in_bytes else b',"args":{"value":'
    write_rows(
        file,
        [opening, *_microseconds(curve.time), series, _decimal(curve.value), b"}}"],
    )


def _decimal(values: Any) -> pa.Array:
    return pa.array(values).cast(pa.string()).view(pa.binary())


def _microseconds(nanoseconds: Integers) -> Pieces:
    whole = nanoseconds // 1000
    return [_decimal(whole), _FRACTIONS.take(nanoseconds - whole * 1000)]


def _optional(key: bytes, values: Integers) -> Pieces:
    """A member that rows without a value leave out."""
    least, most = values.min(), values.max()
    if least == most:
        return [key + b"%d" % most] if most >= 0 else []
    if least >= 0:
        return [key, _decimal(values)]
    return [pc.if_else(values >= 0, piece, b"") for piece in (key, _decimal(values))]
