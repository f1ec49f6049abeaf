"""Chrome's JSON trace format, one event a line."""

from __future__ import annotations

import json
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from .pieces import Pieces, Renderer, in_portions, only_where, write_rows
from .slices import NONE, Integers, Label, Slices
from .timeline import Curve, Timeline
from .tracks import Track

_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":")
).encode
_FRACTIONS = pa.array(
    [b".%03d" % nanoseconds for nanoseconds in range(1000)], pa.binary()
)
# HolisticTraceAnalysis knows only Kineto's names for the host calls that queue work.
_RUNTIME = "cuda_runtime"
_ENQUEUE = Label("span", "cudaLaunchKernel", "CudaRuntime", "ok")


def write(timeline: Timeline, file: BinaryIO) -> None:
    file.write(_header(timeline))
    openings = Renderer(partial(_slice_opening, timeline))
    named: set[Track] = set()
    for track, batch in timeline.slices():
        if track not in named:
            named.add(track)
            file.write(_describe(track))
        _write_slices(openings, track, batch, file)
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


def _opening(**members: Any) -> bytes:
    """An event without its closing brace."""
    return b",\n" + _json(members)[:-1]


def _slice_opening(timeline: Timeline, label: Label) -> bytes:
    """A slice's event up to the last of the arguments that its label gives."""
    phase = {"ph": "i", "s": "t"} if label.kind == "instant" else {"ph": "X"}
    category = _RUNTIME if label.event == "CudaRuntime" else label.event
    name, args = timeline.title(label), timeline.details(label)
    return _opening(**phase, name=name, cat=category, args=args)[:-1]


def _place(track: Track, times: Integers) -> Pieces:
    ids = b',"pid":%d,"tid":%d,"ts":' % (track.process.pid, track.tid)
    return [ids, *_microseconds(times)]


def _write_slices(
    openings: Renderer, track: Track, batch: Slices, file: BinaryIO
) -> None:
    launches = np.array([label.kind == "launch" for label in batch.labels])
    for opening, rows in in_portions(openings.of(batch.labels), batch):
        if batch.kind == "instant":
            write_rows(file, [opening, b"}", *_place(track, rows.start), b"}"])
            continue
        enqueues = launches[rows.label] & (rows.correlation != NONE)
        correlation = np.where(enqueues, NONE, rows.correlation)
        write_rows(file, [opening, *_completion(track, rows, correlation)])
        if enqueues.any():
            rows = rows[enqueues]
            [opening] = openings.of([_ENQUEUE])
            write_rows(file, [opening, *_completion(track, rows, rows.correlation)])


def _completion(track: Track, rows: Slices, correlation: Integers) -> Pieces:
    return [
        *_optional(b',"step":', rows.step),
        *_optional(b',"correlation":', correlation),
        b"}",
        *_place(track, rows.start),
        b',"dur":',
        *_microseconds(rows.end - rows.start),
        b"}",
    ]


def _write_arrows(
    timeline: Timeline, track: Track, batch: Slices, file: BinaryIO
) -> None:
    arrows = timeline.arrows
    # An arrow belongs to the slice that is open at its time, and may not lead backwards.
    # A wait can begin before the work that it waits for, so its arrow comes at its end.
    arrival = (
        np.maximum(batch.start, batch.end - 1) if batch.kind == "sync" else batch.start
    )
    for phase, (rows, ids), times, more in (
        ("s", arrows.leaving(batch.key), batch.start, {}),
        ("f", arrows.arriving(batch.key), arrival, {"bp": "e"}),
    ):
        if len(rows):
            kinds = [
                _opening(ph=phase, name=k, cat=k, **more) for k in ("launch", "wait")
            ]
            opening = pa.array(kinds, pa.binary()).take(
                arrows.wait[ids].astype(np.int8)
            )
            place = _place(track, times[rows])
            write_rows(file, [opening, b',"id":', _decimal(ids + 1), *place, b"}"])


def _write_curve(curve: Curve, file: BinaryIO) -> None:
    opening = _opening(
        ph="C", name=curve.name, cat="Counter", pid=curve.process.pid, tid=0
    )
    opening += b',"ts":'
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
    if values.min() == values.max():
        return [key + b"%d" % values[0]] if values[0] >= 0 else []
    return only_where(values >= 0, [key, _decimal(values)])
