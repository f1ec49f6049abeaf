"""Exports and the report: speed beside a plain write, growth with size, and memory."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy

import tracebind
from tracebind.analysis import load
from tracebind.analysis.exports import export
from tracebind.analysis.report import write_report
from tracebind.generated import numpy as traced_numpy

from .harness import PEAK, Row, interleave, python, timed

SMALL, LARGE = 200_000, 2_000_000
REPORTED = 1_000_000
FORMATS = ("chrome", "perfetto", "parquet")

# A fresh process, since a peak cannot be reset.
_EXPORT = PEAK + """
import sys
from pathlib import Path
from tracebind.analysis import load
from tracebind.analysis.exports import export
export(load(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
print(peak_mib())
"""


def record(folder: Path, launches: int) -> Path:
    """Steps of a thousand launches, over ten configs, in spans of a hundred."""
    arrays = [numpy.ones((4, size), numpy.float32) for size in range(1, 11)] * 10
    add = traced_numpy.add
    with tracebind.Profiler(folder) as profiler:
        for _ in range(launches // 1000):
            for _ in range(10):
                with tracebind.RecordEvent("layer"):
                    for array in arrays:
                        add(array, array)
            profiler.step()
    return folder


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        traces = {size: record(folder / str(size), size) for size in (SMALL, LARGE)}
        for format in FORMATS:
            yield from _growth(traces, folder / format, format)
        yield _beside_json(traces[SMALL], folder / "events.json")
        yield _report(record(folder / "reported", REPORTED), folder / "report.html")


def _export(trace: Path, output: Path, format: str) -> float:
    # Deleting the last round's output is no part of an export.
    for old in [*output.glob("*"), output]:
        if old.is_file():
            old.unlink()
    return timed(lambda: export(load(trace), output, format))


def _peak_mib(trace: Path, output: Path, format: str) -> float:
    return float(python("-c", _EXPORT, trace, output, format))


def _growth(traces: dict[int, Path], output: Path, format: str) -> Iterator[Row]:
    cases = {
        str(n): partial(_export, trace, output, format) for n, trace in traces.items()
    }
    small, large = interleave(cases, rounds=3).values()
    yield Row(
        f"export {format}, ten times the launches: time",
        large / small,
        at_most=12,
        detail=f"{small:.2f} s for {SMALL:,}, {large:.2f} s for {LARGE:,}",
    )
    small, large = (_peak_mib(trace, output, format) for trace in traces.values())
    yield Row(
        f"export {format}, ten times the launches: memory",
        large / small,
        at_most=1.25,
        detail=f"{small:.0f} MiB, {large:.0f} MiB",
    )


def _beside_json(trace: Path, output: Path) -> Row:
    export(load(trace), output)
    events = json.loads(output.read_bytes())
    times = interleave(
        {
            "ours": partial(_export, trace, output, "chrome"),
            "json": lambda: timed(lambda: output.write_text(json.dumps(events))),
        },
        rounds=3,
    )
    return Row(
        "export chrome, speed-up over json.dumps of the finished events",
        times["json"] / times["ours"],
        detail=f"{times['ours'] / SMALL * 1e9:.0f} ns a launch, reading included",
    )


def _report(trace: Path, output: Path) -> Row:
    seconds = timed(lambda: write_report(load(trace), output))
    size = output.stat().st_size / 2**20
    return Row("report of a million launches", seconds, "s", detail=f"{size:.1f} MiB")
