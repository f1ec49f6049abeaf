"""What the commands that read traces share: options, printing and progress."""

from __future__ import annotations

import csv
import json
import math
import re
import shutil
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..analysis import Trace

TraceArgument = Annotated[
    Path,
    typer.Argument(
        metavar="TRACE",
        help="A tracebind, PyTorch, Paddle or MindSpore trace, or a folder of ranks.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV.")]

Row = Mapping[str, Any]

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NARROWEST_TEXT = 24
_PATIENCE_S = 0.5


def open_trace(path: Path, rank: int | None = None) -> Trace:
    """Load a trace, and show its warnings."""
    from ..analysis import load

    trace = load(path, rank)
    for text in trace.warnings:
        warn(text)
    return trace


def refuse_both(as_json: bool, as_csv: bool) -> None:
    """Fail if both formats were asked for."""
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, not both")


def printable(text: str) -> str:
    """Text on one line, with nothing in it that a terminal would act on."""
    shown = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    """Print a line of a result."""
    print(printable(text))


def warn(text: str) -> None:
    """Print a warning on standard error."""
    print(f"warning: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    """Print strict JSON. A number that it cannot hold becomes null."""
    try:
        print(json.dumps(value, allow_nan=False, default=str))
    except ValueError:
        print(json.dumps(_finite(value), default=str))


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_csv(rows: Sequence[Row], columns: Iterable[str] | None = None) -> None:
    """Print CSV in which no spreadsheet finds a formula."""
    names = list(columns or (rows[0] if rows else ()))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_cell, names))
    writer.writerows([_csv_cell(row.get(name)) for name in names] for row in rows)


def _csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = _UNPRINTABLE.sub(
        lambda match: match[0] if match[0] in "\t\n" else ascii(match[0])[1:-1], value
    )
    return f"'{text}" if _FORMULA.match(value) else text


def print_table(
    rows: Sequence[Row],
    columns: Sequence[str] | Mapping[str, str] | None = None,
    title: str | None = None,
    *,
    units: bool = True,
) -> None:
    """Print rows in columns. With `units`, a key's ending says how to show its numbers.

    Long text is shortened to fit a terminal, and left whole anywhere else.
    """
    if title:
        say(title)
    keys = list(columns or (rows[0] if rows else ()))
    if not keys:
        return
    if not isinstance(columns, Mapping):
        columns = {key: _heading(key) if units else key for key in keys}
    cells = [[printable(columns[key]) for key in keys]]
    cells += [
        [_cell(key if units else "", row.get(key)) for key in keys] for row in rows
    ]
    numeric = [any(_is_number(row.get(key)) for row in rows) for key in keys]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    if sys.stdout.isatty():
        _fit(widths, shutil.get_terminal_size().columns)
    cells.insert(1, ["-" * width for width in widths])
    for line in cells:
        print("  ".join(map(_padded, line, widths, numeric)).rstrip())


def _heading(key: str) -> str:
    return re.sub("_(ns|us|pct|bytes)$", "", key).replace("_", " ")


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def _cell(key: str, value: Any) -> str:
    from ..analysis.units import duration, size

    if value is None:
        return "-"
    if not key or not _is_number(value):
        is_flag = key and isinstance(value, bool)
        return ("yes" if value else "no") if is_flag else printable(str(value))
    if key.endswith(("_ns", "_us")):
        return duration(value * 1000 if key.endswith("_us") else value)
    if key.endswith("_pct"):
        return f"{value:.1f}%"
    if key in ("bytes", "size") or key.endswith("_bytes"):
        return size(value)
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if key in ("calls", "launches", "count") else str(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _fit(widths: list[int], room: int) -> None:
    excess = sum(widths) + 2 * (len(widths) - 1) - room
    while excess > 0 and max(widths) > _NARROWEST_TEXT:
        widths[widths.index(max(widths))] -= 1
        excess -= 1


def _padded(text: str, width: int, to_the_right: bool) -> str:
    if _width(text) > width:
        text = text[: width - 3]
        while _width(text) > width - 3:
            text = text[:-1]
        text += "..."
    padding = " " * (width - _width(text))
    return padding + text if to_the_right else text + padding


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives `advance(count)`. A bar shows on a terminal once the work proves long."""
    due = time.monotonic() + _PATIENCE_S if sys.stderr.isatty() else math.inf
    done = 0
    show: Callable[[int], None] | None = None

    def advance(count: int = 1) -> None:
        nonlocal done, show
        done += count
        if show is None and time.monotonic() > due:
            show = _start_bar(stack, label, total)
        if show is not None:
            show(done)

    with ExitStack() as stack:
        yield advance


def _start_bar(
    stack: ExitStack, label: str, total: int | None
) -> Callable[[int], None]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = stack.enter_context(bar).add_task(escape(printable(label)), total=total)
    return lambda done: bar.update(task, completed=done)
