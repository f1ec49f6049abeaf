"""The cost of device timing, and what running on two streams gains."""

from __future__ import annotations

import importlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tracebind

from .harness import Row, interleave, python, skip, timed

_LAUNCHES = 2000
_SPEC = """
module: benchmark_pipeline
programs:
  - name: front
    inputs: [x]
    instructions:
      - {out: h, call: numpy.sin, args: [x], stream: first}
      - {out: y, call: numpy.cos, args: [h], stream: first,
         force_record_event: true, event_to_record: sent}
    outputs: [y]
  - name: back
    inputs: [y]
    instructions:
      - {out: h, call: numpy.sin, args: [y], stream: second, events_to_wait: [sent]}
      - {out: z, call: numpy.cos, args: [h], stream: second}
    outputs: [z]
"""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _opencl(Path(folder))
        yield from _pipeline(Path(folder))


def _opencl(folder: Path) -> Iterator[Row]:
    try:
        import pyopencl as cl

        context = cl.create_some_context(interactive=False)
    except Exception as error:
        return skip("OpenCL", f"no context could be made: {error}")
    queue = cl.CommandQueue(
        context, properties=cl.command_queue_properties.PROFILING_ENABLE
    )
    source = "kernel void bump(global float *x) { x[get_global_id(0)] += 1; }"
    bare = cl.Kernel(cl.Program(context, source).build(), "bump")
    x = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)

    def launch(kernel: Callable[..., Any]) -> None:
        for _ in range(_LAUNCHES):
            kernel(queue, (16,), None, x)
        queue.finish()

    def recorded(device: str) -> float:
        wrapped = tracebind.Kernel("benchmark.bump", function=bare, device=device)
        with tracebind.Profiler(tempfile.mkdtemp(dir=folder)) as profiler:
            # The first launch makes the trace's file, once for a whole recording.
            wrapped(queue, (16,), None, x).wait()
            start = time.perf_counter()
            launch(wrapped)
            # Collects what is left, so that none of the cost goes uncounted.
            profiler.step()
            return time.perf_counter() - start

    def by_hand(read: bool) -> None:
        """Any timer must keep events until they end, and then free them itself."""
        events = [bare(queue, (16,), None, x) for _ in range(_LAUNCHES)]
        queue.finish()
        for event in events if read else ():
            event.get_profiling_info(cl.profiling_info.START)
            event.get_profiling_info(cl.profiling_info.END)

    cases = {
        "bare": lambda: timed(lambda: launch(bare)),
        "only keeping its event": lambda: timed(lambda: by_hand(False)),
        "timed by hand in Python": lambda: timed(lambda: by_hand(True)),
        "timed": lambda: recorded("opencl"),
        "host": lambda: recorded("cpu"),
    }
    each = {name: s / _LAUNCHES * 1e6 for name, s in interleave(cases, 31).items()}
    yield Row(
        "Device-timed OpenCL launch, collection included, over a bare enqueue",
        each["timed"] / each["bare"],
        at_most=1.3,
        detail=f"{each['timed']:.1f} us, {each['bare']:.1f} us; "
        f"{each['host']:.1f} us recorded with no timer",
    )
    for name in ("only keeping its event", "timed by hand in Python"):
        yield Row(f"  a bare enqueue, {name}", each[name] / each["bare"])


def _pipeline(folder: Path) -> Iterator[Row]:
    (folder / "spec.yaml").write_text(_SPEC, encoding="utf-8")
    python("-m", "tracebind", "generate", folder / "spec.yaml", "--out", folder)
    sys.path.insert(0, str(folder))
    try:
        pipeline = importlib.import_module("benchmark_pipeline")
        yield _stages(pipeline, 32, 200_000)
        yield _stages(pipeline, 500, 16)
    finally:
        sys.path.remove(str(folder))


def _stages(pipeline: Any, count: int, size: int) -> Row:
    inputs = list(np.random.default_rng(0).random((count, size)))

    def in_sequence() -> list[Any]:
        return [np.cos(np.sin(np.cos(np.sin(x)))) for x in inputs]

    def on_streams() -> list[Any]:
        handles = []
        with tracebind.MicroBatch() as batch:
            for x in inputs:
                handles.append(
                    pipeline.back(pipeline.front(x, batch=batch), batch=batch)
                )
                batch = batch.next()
        return [handle.result() for handle in handles]

    np.testing.assert_array_equal(on_streams(), in_sequence())
    times = interleave(
        {"sequence": lambda: timed(in_sequence), "streams": lambda: timed(on_streams)},
        9,
    )
    each = {name: seconds / count * 1e6 for name, seconds in times.items()}
    return Row(
        f"Two-stream pipeline over the same work in sequence, {size:,} elements",
        times["streams"] / times["sequence"],
        detail=f"{each['streams']:,.1f} us, {each['sequence']:,.1f} us a micro-batch",
    )
