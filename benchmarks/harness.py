"""Interleaved timing, and the row that every benchmark reports."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass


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


def timed(work: Callable[[], object]) -> float:
    """Seconds that one run of `work` takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleave(
    cases: Mapping[str, Callable[[], float]], rounds: int = 15, warm_up: int = 1
) -> dict[str, float]:
    """The median of each case, which returns its own measurement.

    Cases take turns, in an order that rotates, so drift in the machine's speed and
    what one case leaves in the caches fall on all of them alike.
    """
    names = list(cases)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(warm_up + rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(cases[name]())
    return {name: statistics.median(samples[name][warm_up:]) for name in names}
