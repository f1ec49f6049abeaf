"""Filters signals on two OpenCL queues, so that copies overlap with kernels.

python main.py TRACE
tracebind streams TRACE
tracebind report TRACE -o report.html
"""

from __future__ import annotations

import sys

import numpy as np
import numpy.typing as npt
import pyopencl as cl
import traced_filters

import tracebind

STEPS = 3
SIGNALS = 4
SAMPLES = 1 << 16
GAIN = 2.0

Array = npt.NDArray[np.float32]


def step(
    queues: dict[str, cl.CommandQueue],
    signals: Array,
    buffers: list[tuple[cl.Buffer, cl.Buffer]],
) -> Array:
    """One micro-batch for each signal. A kernel starts as soon as its own has arrived."""
    results = np.empty_like(signals)
    with tracebind.MicroBatch(queues) as first:
        batches = [first, *(first.next() for _ in signals[1:])]
        for batch, signal, (x, _) in zip(batches, signals, buffers, strict=True):
            traced_filters.load(signal, x, batch=batch)
        for batch, result, (x, y) in zip(batches, results, buffers, strict=True):
            traced_filters.process(x, y, GAIN, result, batch=batch)
    return results


def main(folder: str) -> None:
    context = cl.create_some_context(interactive=False)
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    queues = {
        name: cl.CommandQueue(context, properties=profiling)
        for name in ("copy", "compute")
    }
    signals = np.random.default_rng(0).random((SIGNALS, SAMPLES), np.float32)

    def buffer() -> cl.Buffer:
        return cl.Buffer(context, cl.mem_flags.READ_WRITE, signals[0].nbytes)

    buffers = [(buffer(), buffer()) for _ in signals]
    # The first launch of a kernel compiles it.
    step(queues, signals, buffers)
    with tracebind.Profiler(folder, record_addresses=True) as profiler:
        for _ in range(STEPS):
            results = step(queues, signals, buffers)
            profiler.step()

    padded = np.pad(signals[-1], 16, mode="edge")
    expected = GAIN * np.convolve(padded, np.full(33, 1 / 33), mode="valid")
    np.testing.assert_allclose(results[-1], expected, rtol=1e-4)
    print(f"Filtered {STEPS * SIGNALS} signals on {context.devices[0].name}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "trace")
