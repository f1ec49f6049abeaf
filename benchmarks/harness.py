"""What benchmarks share: their rows, interleaved timing and the tools compared."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from operator import truediv
from typing import Any

import tracebind

# Defines `peak_mib()` for a script. The kernel's own count is used because getrusage's
# begins at the size of the parent.
PEAK = """
def peak_mib():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) / 1024
"""


@dataclass(frozen=True)
class Row:
    """One figure. `detail` gives the raw numbers behind it."""

    label: str
    value: float
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def verdict(self) -> str:
        if self.at_most is not None:
            return "met" if self.value <= self.at_most else "MISSED"
        if self.at_least is not None:
            return "met" if self.value >= self.at_least else "MISSED"
        return ""

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"<= {self.at_most:.4g}"
        return "" if self.at_least is None else f">= {self.at_least:.4g}"


def skip(what: str, reason: str) -> None:
    print(f"  {what}: skipped, as {reason}", flush=True)


def timed(work: Callable[[], object]) -> float:
    """Seconds that one run of `work` takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleave(
    cases: Mapping[str, Callable[[], float]], rounds: int = 15, warm_up: int = 1
) -> dict[str, float]:
    """A typical value of each case, which returns its own measurement.

    Cases take turns, in an order that rotates, so what one leaves in the caches falls
    on all alike. A shared machine's speed drifts, so each case is taken relative to its
    round's geometric mean, and the median of that is scaled back by the median round.
    """
    names = list(cases)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(warm_up + rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(cases[name]())
    kept = {name: values[warm_up:] for name, values in samples.items()}
    means = [
        statistics.geometric_mean(each) for each in zip(*kept.values(), strict=True)
    ]
    return {
        name: statistics.median(map(truediv, values, means)) * statistics.median(means)
        for name, values in kept.items()
    }


def python(*arguments: object, **environment: str) -> str:
    """What a fresh interpreter prints."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"a benchmark's process failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@contextmanager
def recording(**options: Any) -> Iterator[None]:
    """A profiler whose trace is thrown away."""
    with tempfile.TemporaryDirectory() as folder, tracebind.Profiler(folder, **options):
        yield


def recorded(measure: Callable[[], float], **options: Any) -> float:
    with recording(**options):
        return measure()


@contextmanager
def under_viztracer() -> Iterator[None]:
    from viztracer import VizTracer

    tracer = VizTracer(verbose=0, register_global=False)
    tracer.start()
    yield
    tracer.stop()
    tracer.clear()
