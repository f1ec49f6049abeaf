"""Trains a small classifier with Paddle, and records every kernel launch of it.

    python examples/paddle_training.py trace
    tracebind summary trace --by module

The launches come from Paddle's native profiler, so they have no arguments.
"""

from __future__ import annotations

import sys
from pathlib import Path

import paddle
from paddle import nn
from paddle.io import DataLoader, TensorDataset

import tracebind


def main(folder: Path) -> None:
    paddle.seed(0)
    model = nn.Sequential(
        nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 10)
    )
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
    examples = TensorDataset([paddle.randn([128, 64]), paddle.randint(0, 10, [128])])
    with tracebind.Profiler(folder, capture="paddle", profile_memory=True) as profiler:
        for features, labels in DataLoader(examples, batch_size=32):
            loss = nn.functional.cross_entropy(model(features), labels)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            print(f"loss {float(loss):.3f}")
            profiler.step()


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "trace"))
