"""A small transformer's forward pass in NumPy, traced through the shipped bindings.

    python examples/transformer.py out
    tracebind summary out --by config

Only calls through wrappers are seen, so the model says `np.matmul(a, b)` and not
`a @ b`. Each function takes the module as `np`, so plain NumPy can run it too.
"""

from __future__ import annotations

import argparse
import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy
from numpy.typing import NDArray

import tracebind
from tracebind import RecordEvent, TracerEventType
from tracebind.generated import numpy as traced_numpy

Array = NDArray[Any]


@dataclass(frozen=True)
class Size:
    batch: int = 4
    tokens: int = 64
    width: int = 128
    heads: int = 4
    layers: int = 4
    vocabulary: int = 1000


@dataclass(frozen=True)
class Layer:
    qkv: Array
    mix: Array
    up: Array
    down: Array


@dataclass(frozen=True)
class Model:
    heads: int
    embedding: Array
    positions: Array
    mask: Array
    layers: list[Layer]


def build(size: Size, seed: int = 0) -> Model:
    """A model with random weights."""
    random = numpy.random.default_rng(seed)

    def weights(rows: int, columns: int) -> Array:
        return random.standard_normal((rows, columns), numpy.float32) / math.sqrt(rows)

    width = size.width
    future = numpy.full((size.tokens, size.tokens), -numpy.inf, numpy.float32)
    return Model(
        heads=size.heads,
        embedding=weights(size.vocabulary, width),
        positions=weights(size.tokens, width),
        mask=numpy.triu(future, 1),
        layers=[
            Layer(
                qkv=weights(width, 3 * width),
                mix=weights(width, width),
                up=weights(width, 4 * width),
                down=weights(4 * width, width),
            )
            for _ in range(size.layers)
        ],
    )


def batch(size: Size, seed: int = 0) -> Array:
    """Random token ids."""
    random = numpy.random.default_rng(seed)
    return random.integers(size.vocabulary, size=(size.batch, size.tokens))


def layer_norm(np: ModuleType, x: Array) -> Any:
    centred = np.subtract(x, np.mean(x, axis=-1, keepdims=True))
    variance = np.mean(np.square(centred), axis=-1, keepdims=True)
    return np.divide(centred, np.sqrt(np.add(variance, 1e-5)))


def softmax(np: ModuleType, x: Array) -> Any:
    weights = np.exp(np.subtract(x, np.max(x, axis=-1, keepdims=True)))
    return np.divide(weights, np.sum(weights, axis=-1, keepdims=True))


def attention(np: ModuleType, model: Model, layer: Layer, x: Array) -> Any:
    rows, tokens, width = x.shape
    qkv = np.reshape(np.matmul(x, layer.qkv), (rows, tokens, 3, model.heads, -1))
    query, key, value = np.transpose(qkv, (2, 0, 3, 1, 4))
    scores = np.matmul(query, np.swapaxes(key, -1, -2))
    scores = np.add(np.multiply(scores, key.shape[-1] ** -0.5), model.mask)
    heads = np.matmul(softmax(np, scores), value)
    joined = np.reshape(np.swapaxes(heads, 1, 2), (rows, tokens, width))
    return np.matmul(joined, layer.mix)


def feed_forward(np: ModuleType, layer: Layer, x: Array) -> Any:
    return np.matmul(np.maximum(np.matmul(x, layer.up), 0.0), layer.down)


def forward(np: ModuleType, model: Model, tokens: Array) -> Any:
    """For each position, the probability of each next token."""
    with RecordEvent("embedding", TracerEventType.Forward):
        x = np.add(np.take(model.embedding, tokens, axis=0), model.positions)
    for index, layer in enumerate(model.layers):
        with RecordEvent(f"layers.{index}", TracerEventType.Forward):
            x = np.add(x, attention(np, model, layer, layer_norm(np, x)))
            x = np.add(x, feed_forward(np, layer, layer_norm(np, x)))
    with RecordEvent("head", TracerEventType.Forward):
        return softmax(np, np.matmul(layer_norm(np, x), np.transpose(model.embedding)))


def record(folder: str, steps: int = 8, profile_memory: bool = False) -> None:
    """Trace one forward pass in each step."""
    size = Size()
    model = build(size)
    with tracebind.Profiler(folder, profile_memory=profile_memory) as profiler:
        for step in range(steps):
            with RecordEvent("load", TracerEventType.Dataloader):
                tokens = batch(size, seed=step)
            forward(traced_numpy, model, tokens)
            profiler.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Trace a transformer's forward pass.")
    parser.add_argument("folder", help="where to write the trace")
    parser.add_argument("--steps", type=int, default=8, help="how many passes to run")
    parser.add_argument("--memory", action="store_true", help="record allocations too")
    options = parser.parse_args()
    record(options.folder, options.steps, options.memory)
