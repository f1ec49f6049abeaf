"""The NumPy transformer beside general profilers, and how soon a command starts."""

from __future__ import annotations

import cProfile
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from types import ModuleType

import numpy

from examples import transformer
from tracebind.generated import numpy as traced

from .harness import Row, interleave, recorded, timed, under_viztracer

SIZES = {
    "tiny": (transformer.Size(batch=1, tokens=8, width=16, vocabulary=64), 40),
    "example": (transformer.Size(), 2),
}


def _transformer_rows(name: str, size: transformer.Size, passes: int) -> Iterator[Row]:
    model, tokens = transformer.build(size), transformer.batch(size, seed=0)

    def run(np: ModuleType) -> float:
        transformer.forward(np, model, tokens)
        work = partial(transformer.forward, np, model, tokens)
        return sum(timed(work) for _ in range(passes)) / passes

    def under(tool: Callable[[], AbstractContextManager[object]]) -> float:
        with tool():
            return run(numpy)

    times = interleave(
        {
            "untraced": partial(run, numpy),
            "wrappers, not recording": partial(run, traced),
            "recording arguments": partial(recorded, partial(run, traced)),
            "cProfile": partial(under, cProfile.Profile),
            "viztracer": partial(under, under_viztracer),
        },
        rounds=61,
    )
    untraced = times.pop("untraced")
    for tool, seconds in times.items():
        yield Row(
            f"{name} NumPy transformer, {tool} / untraced",
            seconds / untraced,
            detail=f"{seconds * 1e3:.2f} ms, untraced {untraced * 1e3:.2f} ms",
        )


def _start_row() -> Row:
    def run(*arguments: str) -> float:
        return timed(partial(subprocess.check_output, [sys.executable, *arguments]))

    times = interleave(
        {
            "python": partial(run, "-c", ""),
            "help": partial(run, "-m", "tracebind", "-h"),
        }
    )
    detail = f"Python alone takes {times['python']:.3f} s"
    return Row("tracebind --help", times["help"], "s", at_most=0.2, detail=detail)


def rows() -> Iterator[Row]:
    for name, (size, passes) in SIZES.items():
        yield from _transformer_rows(name, size, passes)
    yield _start_row()
