"""Facts about how a tensor's elements lie in memory."""

from __future__ import annotations

from collections.abc import Sequence


def row_major(shape: Sequence[int | None]) -> tuple[int, ...] | None:
    """The strides of a fresh tensor, or None where a size is unknown."""
    strides = []
    stride = 1
    for size in reversed(shape):
        if size is None:
            return None
        strides.append(stride)
        stride *= size or 1
    return tuple(strides[::-1])


def is_contiguous(shape: Sequence[int | None], strides: Sequence[int] | None) -> bool:
    """Whether the strides that matter are row-major. Unknown strides count as such."""
    fresh = row_major(shape)
    if strides is None or fresh is None or 0 in shape:
        return True
    return len(strides) == len(shape) and all(
        size == 1 or stride == expected
        for size, stride, expected in zip(shape, strides, fresh, strict=True)
    )
