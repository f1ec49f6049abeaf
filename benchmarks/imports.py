"""What importing a shipped binding adds to importing its library."""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec

from .harness import Row, python

# Each binding, its library, and the wrapper whose first use is counted with the import.
BINDINGS = {
    "numpy": ("numpy", "add"),
    "torch": ("torch", "add"),
    "aten": ("torch", "add_Tensor"),
    "paddle": ("paddle", "add"),
}
ROUNDS = 5

# An installed package has bytecode, which a checkout may lack or be unable to write.
_SCRIPT = """
import sys, time
start = time.perf_counter()
import {library}
middle = time.perf_counter()
sys.pycache_prefix, sys.dont_write_bytecode = sys.argv[1], False
from tracebind.generated.{binding} import {wrapper}
print(middle - start, time.perf_counter() - middle)
"""


def _measure(script: str, bytecode: str) -> tuple[float, float]:
    library, binding = map(float, python("-c", script, bytecode).split()[-2:])
    return library, binding


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as bytecode:
        for binding, (library, wrapper) in BINDINGS.items():
            if find_spec(library) is None:
                continue
            script = _SCRIPT.format(library=library, binding=binding, wrapper=wrapper)
            _measure(script, bytecode)
            samples = [_measure(script, bytecode) for _ in range(ROUNDS)]
            theirs, ours = map(statistics.median, zip(*samples, strict=True))
            yield Row(
                f"Importing the {binding} binding, on top of {library}",
                100 * ours / theirs,
                unit="%",
                at_most=10,
                detail=f"{ours * 1e3:.1f} ms on {theirs * 1e3:.0f}",
            )
