"""Splits a large namespace into files, so that adding an API changes only one."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from .model import Api

# About 1,500 lines. A declared API takes four times the lines of a mirrored one.
MAX_WEIGHT = 480


def partition(apis: Sequence[Api]) -> list[Sequence[Api]]:
    """Consecutive runs of `apis`, each small enough to review.

    A cut falls before the name with the least hash. Cutting by count would move every
    later boundary when one name is added.
    """
    if sum(4 if api.declared else 1 for api in apis) <= MAX_WEIGHT:
        return [apis]
    cut = min(range(1, len(apis)), key=lambda i: zlib.crc32(apis[i].name.encode()))
    return partition(apis[:cut]) + partition(apis[cut:])
