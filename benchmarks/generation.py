"""Generating the aten bindings, beside black; and importing each shipped binding."""

from __future__ import annotations

import importlib.util
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .harness import Row, interleave, python, timed

_SPECS = Path(__file__).parent.parent / "specs"
_LIBRARIES = {"numpy": "numpy", "torch": "torch", "aten": "torch", "paddle": "paddle"}

_IMPORT = """
import time
start = time.perf_counter()
import {library}
middle = time.perf_counter()
import tracebind.generated.{binding}
print(middle - start, time.perf_counter() - middle)
"""


def _generation(folder: Path) -> Iterator[Row]:
    spec, out = folder / "aten.yaml", folder / "out"
    shutil.copy(_SPECS / "aten.yaml", spec)
    lock = Path(shutil.copy(_SPECS / "aten.lock.yaml", folder))

    def generate() -> None:
        command = ("-m", "tracebind", "generate", spec, "--out", out)
        python(*command, XDG_CACHE_HOME=str(folder / "cache"))

    def cold() -> float:
        shutil.rmtree(out, ignore_errors=True)
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return timed(generate)

    def after_one_change() -> float:
        start = 'torch.ops.aten.mm.default, signature: "('
        text = lock.read_text()
        assert start in text
        lock.write_text(text.replace(start, f"{start}x"))
        return timed(generate)

    def black() -> float:
        # The generator uses one core and does not compare syntax trees; nor does this.
        options = ("--check", "--fast", "--no-cache", "--workers=1", "-t", "py310")
        return timed(lambda: python("-m", "black", *options, out))

    def files() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in out.rglob("*.py")}

    cases = {"cold": cold, "again": after_one_change, "black": black}
    took = interleave(cases, rounds=2, warm_up=0)
    after_one_change()
    incremental = files()
    cold()
    assert files() == incremental, "a cold run wrote other bytes"
    yield Row(
        "generating aten from cold / black alone on its output",
        took["cold"] / took["black"],
        at_most=1.3,
        detail=f"{took['cold']:.1f} s and {took['black']:.1f} s, {len(incremental)} files",
    )
    yield Row(
        "generating aten after one API changed / from cold",
        took["again"] / took["cold"],
        at_most=0.2,
        detail=f"{took['again']:.2f} s, the same bytes",
    )


def _import(binding: str, library: str) -> Row:
    script = _IMPORT.format(binding=binding, library=library)
    # The first run writes the bytecode that an install would have written.
    runs = [
        python("-c", script, PYTHONDONTWRITEBYTECODE="").split()[-2:] for _ in range(4)
    ]
    bare, added = (
        statistics.median(map(float, s)) for s in zip(*runs[1:], strict=True)
    )
    return Row(
        f"import {library} and the {binding} binding / import {library}",
        1 + added / bare,
        at_most=1.1,
        detail=f"{added * 1e3:.1f} ms on {bare * 1e3:.0f} ms, `import tracebind` included",
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _generation(Path(folder))
    for binding, library in _LIBRARIES.items():
        if importlib.util.find_spec(library):
            yield _import(binding, library)
