"""The added cost of one PyTorch or Paddle launch, beside the framework's own tools."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

from .harness import Row, interleave, recorded, timed

CALLS = 3000
ROUNDS = 41


def _loop(function: Callable[..., object], a: object, b: object) -> float:
    def work() -> None:
        for _ in repeat(None, CALLS):
            function(a, b)

    # The first launch of a recording makes its file.
    function(a, b)
    return timed(work) / CALLS * 1e9


def _added(
    label: str, times: dict[str, float], ours: str, peer: str, **target: Any
) -> Row:
    mine, theirs = times[ours] - times["bare"], times[peer] - times["bare"]
    detail = f"{mine:.0f} ns against {theirs:.0f}, on {times['bare']:.0f}"
    return Row(label, mine / theirs, detail=detail, **target)


def _torch_rows() -> Iterator[Row]:
    import torch

    from tracebind.generated import aten
    from tracebind.generated import torch as traced

    a, b = torch.ones(4, 4), torch.ones(4, 4)

    def profiled() -> float:
        activities = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=activities, record_shapes=True):
            return _loop(torch.add, a, b)

    times = interleave(
        {
            "bare": partial(_loop, torch.add, a, b),
            "ours": partial(recorded, partial(_loop, traced.add, a, b)),
            "peer": profiled,
            "bare aten": partial(_loop, torch.ops.aten.add.Tensor, a, b),
            "aten": partial(recorded, partial(_loop, aten.add_Tensor, a, b)),
        },
        ROUNDS,
    )
    label = "torch.add, added cost / torch.profiler's with shapes"
    yield _added(label, times, "ours", "peer", at_most=3 / 4)
    yield _added(
        "  the same, beside the stretch goal", times, "ours", "peer", at_most=1 / 3
    )
    yield Row(
        "aten.add_Tensor through its typed function, recording / bare",
        times["aten"] / times["bare aten"],
        detail=f"{times['aten']:.0f} ns against {times['bare aten']:.0f}",
    )


def _paddle_rows() -> Iterator[Row]:
    import paddle
    from paddle.api_tracer import start_api_tracer

    from tracebind.generated import paddle as traced

    a, b = paddle.ones([4, 4]), paddle.ones([4, 4])
    # Paddle's tracer replaces `paddle.add` for good, so ours must find it first.
    bare = traced.add.__wrapped__

    def profiled() -> float:
        with paddle.profiler.Profiler(
            on_trace_ready=lambda _: None, record_shapes=True
        ):
            return _loop(bare, a, b)

    with tempfile.TemporaryDirectory() as folder:
        apis = Path(folder, "apis.yaml")
        apis.write_text("apis:\n  - paddle.add\n")
        start_api_tracer(str(apis), str(Path(folder, "configs.txt")))
        times = interleave(
            {
                "bare": partial(_loop, bare, a, b),
                "ours": partial(recorded, partial(_loop, traced.add, a, b)),
                "tracer": partial(_loop, paddle.add, a, b),
                "profiler": profiled,
            },
            ROUNDS,
        )
    label = "paddle.add, added cost / "
    yield _added(label + "paddle.api_tracer's", times, "ours", "tracer", at_most=1 / 20)
    yield _added(label + "Paddle's profiler's with shapes", times, "ours", "profiler")


def rows() -> Iterator[Row]:
    yield from _torch_rows()
    yield from _paddle_rows()
