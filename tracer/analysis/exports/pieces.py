"""Many rows of output at once: each piece is bytes that they share, or a column of bytes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .slices import Label, Slices

Pieces: TypeAlias = "list[bytes | pa.Array]"

# Small enough to stay in the processor's cache between being joined and being written.
_PORTION_BYTES = 1 << 21
_CACHED_LABELS = 1 << 12


class Renderer:
    """Turns labels into bytes, and remembers the recent ones."""

    def __init__(self, render: Callable[[Label], bytes]) -> None:
        self._render = render
        self._cached = functools.lru_cache(_CACHED_LABELS)(render)

    def of(self, labels: Sequence[Label]) -> list[bytes]:
        # An instant's arguments are any JSON, which may not hash and takes 1 for true.
        return [
            (self._render if label.kind == "instant" else self._cached)(label)
            for label in labels
        ]

    def forget(self) -> None:
        self._cached.cache_clear()


def in_portions(
    texts: list[bytes], slices: Slices
) -> Iterator[tuple[bytes | pa.Array, Slices]]:
    """A few rows at a time, with the text of each row's label, however long texts are."""
    column = pa.array(texts, pa.binary())
    mean = int(pc.binary_length(column).to_numpy()[slices.label].mean())
    size = max(1, _PORTION_BYTES // (mean + 64))
    for first in range(0, len(slices), size):
        rows = slices[first : first + size]
        yield texts[0] if len(texts) == 1 else column.take(rows.label), rows


def write_rows(file: BinaryIO, pieces: Pieces) -> None:
    """Write the first row's pieces, then the second's."""
    merged: Pieces = []
    for piece in pieces:
        if merged and isinstance(piece, bytes) and isinstance(merged[-1], bytes):
            merged[-1] += piece
        else:
            merged.append(piece)
    rows = pc.binary_join_element_wise(*map(_typed, merged), _typed(b""))
    file.write(memoryview(rows.buffers()[2])[: rows.total_values_length])


def only_where(wanted: NDArray[np.bool_], pieces: Pieces) -> Pieces:
    """The same pieces, empty in the rows that are not wanted."""
    if wanted.all():
        return pieces
    if not wanted.any():
        return []
    return [pc.if_else(wanted, _typed(piece), _typed(b"")) for piece in pieces]


def _typed(piece: bytes | pa.Array) -> pa.Scalar | pa.Array:
    # To guess a type, Arrow searches the import path for optional packages each time.
    return pa.scalar(piece, pa.binary()) if isinstance(piece, bytes) else piece
