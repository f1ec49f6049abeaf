"""What the commands that read traces share: options, printing and progress."""

from __future__ import annotations

import csv
import json
import math
import re
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import _layout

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
_PATIENCE_S = 0.5


def open_trace(path: Path, rank: int | None = None) -> Trace:
    """Load a trace, and show its warnings."""
    from ..analysis import load

    with progress("Reading", None) as advance:
        # Readers report no progress, so it is a timer that brings the bar up.
        timer = threading.Timer(_PATIENCE_S, advance, [0])
        timer.start()
        try:
            trace = load(path, rank)
        finally:
            timer.cancel()
            timer.join()
    for text in trace.warnings:
        warn(text)
    return trace


def refuse_both(as_json: bool, as_csv: bool) -> None:
    """Fail if both formats were asked for."""
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, not both")


def printable(text: str) -> str:
    """Text on one line, with nothing in it that a terminal would act on."""
    return _encodable(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text))


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    """Print a line of a result."""
    print(printable(text))


def explain(text: str) -> None:
    """Print a sentence, folded between its words on a terminal."""
    shown, room = printable(text), _room()
    print(textwrap.fill(shown, room, break_on_hyphens=False) if room else shown)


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
    return _encodable(f"'{text}" if _FORMULA.match(value) else text)


def print_table(
    rows: Sequence[Row],
    columns: Sequence[str] | Mapping[str, str] | None = None,
    title: str | None = None,
    *,
    units: bool = True,
    spare: Sequence[str] = (),
) -> None:
    """Print rows in columns. With `units`, a key's ending says how to show its numbers.

    On a terminal long text is folded, after `spare` columns, in order, have made room.
    """
    if title:
        say(title)
    keys = list(columns or (rows[0] if rows else ()))
    if not keys:
        return
    if not isinstance(columns, Mapping):
        columns = {key: _heading(key) if units else key for key in keys}
    laid = {key: _column(key, columns[key], rows, units) for key in keys}
    room, left_out = _room(), []
    for key in spare:
        if room and key in laid and _layout.is_cramped([*laid.values()], room):
            left_out.append(laid.pop(key).cells[0])
    for line in _layout.lines([*laid.values()], room):
        print(line)
    if left_out:
        explain(f"No room for {', '.join(left_out)}; --csv and --json have them.")


def _room() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def _column(key: str, heading: str, rows: Sequence[Row], units: bool) -> _layout.Column:
    values = [row.get(key) for row in rows]
    cells = [_cell(key if units else "", value) for value in values]
    numeric = key.endswith("_ns") or any(map(_is_number, values))
    return _layout.Column([printable(heading), *cells], numeric)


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


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives `advance(count)`. A bar shows on a terminal once the work proves long."""
    due = time.monotonic() + _PATIENCE_S if sys.stderr.isatty() else math.inf
    done = 0
    show: Callable[[int], None] | None = None

    def advance(count: int = 1) -> None:
        nonlocal done, show
        done += count
        if show is None and time.monotonic() >= due:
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
