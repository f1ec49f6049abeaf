"""Many rows of output at once: each piece is bytes that they share, or a column of bytes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from .slices import Slices

Pieces: TypeAlias = "list[bytes | pa.Array]"

# Small enough to stay in the processor's cache between being joined and being written.
_PORTION_BYTES = 1 << 21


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
    rows = pc.binary_join_element_wise(*merged, b"")
    file.write(memoryview(rows.buffers()[2])[: rows.total_values_length])
