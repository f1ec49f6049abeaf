"""Whole-model capture: one op, and a training step beside other profilers."""

from __future__ import annotations

import cProfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from viztracer import VizTracer

import tracebind

from benchmarks.harness import Row, interleave

Tool = Callable[[], AbstractContextManager[object]]


class EmptyMode(TorchDispatchMode):
    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return func(*args, **(kwargs or {}))


@contextmanager
def _captured(**options: Any) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        with tracebind.Profiler(folder, capture="torch", **options):
            yield


@contextmanager
def _viztracer() -> Iterator[None]:
    tracer = VizTracer(verbose=0, register_global=False)
    tracer.start()
    yield
    tracer.stop()
    tracer.clear()


def _seconds(tool: Tool, work: Callable[[], object], repeats: int) -> float:
    """One run of `work` under a tool that is already going; stopping is not timed."""
    with tool():
        # Names and configs are looked up on first sight, which a long run does once.
        work()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - start) / repeats


def _compare(
    tools: dict[str, Tool], work: Callable[[], object], repeats: int, rounds: int
) -> dict[str, float]:
    cases = {name: partial(_seconds, t, work, repeats) for name, t in tools.items()}
    return interleave(cases, rounds, warm_up=0)


def _op_rows() -> Iterator[Row]:
    a, b = torch.ones(4, 4), torch.ones(4, 4)
    tools: dict[str, Tool] = {
        "bare": nullcontext,
        "empty": EmptyMode,
        "ours": _captured,
    }
    for op in (torch.add, torch.mm):
        times = _compare(tools, partial(op, a, b), repeats=3000, rounds=15)
        yield Row(
            f'torch.{op.__name__} under capture="torch" / an empty dispatch mode',
            times["ours"] / times["empty"],
            at_most=1.25,
            detail=", ".join(f"{name} {s * 1e9:.0f} ns" for name, s in times.items()),
        )


def _training(width: int, layers: int, batch: int, length: int) -> Callable[[], None]:
    torch.manual_seed(0)
    vocabulary = 8 * width
    model = nn.Sequential(
        nn.Embedding(vocabulary, width),
        *(
            nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
            for _ in range(layers)
        ),
        nn.Linear(width, vocabulary),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(vocabulary, (batch, length))

    def step() -> None:
        optimizer.zero_grad()
        logits = model(tokens).flatten(0, 1)
        nn.functional.cross_entropy(logits, tokens.flatten()).backward()
        optimizer.step()

    step()
    return step


def _step_rows(
    size: str, step: Callable[[], None], repeats: int, rounds: int, goal: float | None
) -> Iterator[Row]:
    ours = 'capture="torch"'
    tools: dict[str, Tool] = {
        "untraced": nullcontext,
        ours: _captured,
        "an empty dispatch mode": EmptyMode,
        "torch.profiler with shapes": partial(
            torch.profiler.profile, record_shapes=True
        ),
        "viztracer": _viztracer,
        "cProfile": cProfile.Profile,
    }
    times = _compare(tools, step, repeats, rounds)
    untraced = times.pop("untraced")
    for name, seconds in times.items():
        yield Row(
            f"{size} training step, {name} / untraced",
            seconds / untraced,
            at_most=goal if name == ours else None,
            detail=f"{seconds * 1e3:.1f} ms, untraced {untraced * 1e3:.1f} ms",
        )


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    yield from _op_rows()
    yield from _step_rows("small", _training(32, 2, 4, 16), 10, 9, goal=None)
    yield from _step_rows("realistic", _training(512, 2, 4, 128), 1, 9, goal=1.05)
