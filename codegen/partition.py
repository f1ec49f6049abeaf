"""Splits a large namespace into files, so that adding an API changes only one."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from .model import Api

MAX_LINES = 1500


def partition(apis: Sequence[Api]) -> list[Sequence[Api]]:
    """Consecutive runs of `apis`, each small enough to review.

    A cut falls before the name with the least hash. Cutting by count would move every
    later boundary when one name is added.
    """
    if sum(map(_estimated_lines, apis)) <= MAX_LINES:
        return [apis]
    cut = min(range(1, len(apis)), key=lambda i: zlib.crc32(apis[i].name.encode()))
    return partition(apis[:cut]) + partition(apis[cut:])


def _estimated_lines(api: Api) -> int:
    if api.declared:
        return 10 + 2 * len(api.signatures[0].parameters)
    return 2 + len(api.signatures)
