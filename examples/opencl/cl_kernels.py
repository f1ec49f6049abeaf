"""OpenCL commands that know nothing of tracing. Each returns its event at once."""

from __future__ import annotations

import functools

import numpy as np
import numpy.typing as npt
import pyopencl as cl

SOURCE = """
kernel void smooth(global const float *x, global float *y, int radius) {
    int i = get_global_id(0), last = get_global_size(0) - 1;
    float sum = 0;
    for (int j = -radius; j <= radius; j++) sum += x[clamp(i + j, 0, last)];
    y[i] = sum / (2 * radius + 1);
}

kernel void scale(global float *x, float factor) { x[get_global_id(0)] *= factor; }
"""


@functools.cache
def _kernel(context: cl.Context, name: str) -> cl.Kernel:
    return cl.Kernel(cl.Program(context, SOURCE).build(), name)


def upload(
    queue: cl.CommandQueue, host: npt.NDArray[np.float32], x: cl.Buffer
) -> cl.Event:
    return cl.enqueue_copy(queue, x, host, is_blocking=False)


def smooth(queue: cl.CommandQueue, x: cl.Buffer, y: cl.Buffer, radius: int) -> cl.Event:
    kernel = _kernel(queue.context, "smooth")
    return kernel(queue, (x.size // 4,), None, x, y, np.int32(radius))


def scale(queue: cl.CommandQueue, x: cl.Buffer, factor: float) -> cl.Event:
    kernel = _kernel(queue.context, "scale")
    return kernel(queue, (x.size // 4,), None, x, np.float32(factor))


def download(
    queue: cl.CommandQueue, x: cl.Buffer, host: npt.NDArray[np.float32]
) -> cl.Event:
    return cl.enqueue_copy(queue, host, x, is_blocking=False)
