from typing import BinaryIO

from .pieces import Piece

def write(file: BinaryIO, rows: int, pieces: tuple[Piece, ...], /) -> None:
    """Write the first row's pieces, then the second's. Arrays are contiguous int64."""
