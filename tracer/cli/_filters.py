"""The options that choose launches, shared by `summary` and `calls`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ._output import open_trace

if TYPE_CHECKING:
    from ..analysis import Trace
    from ..analysis.filters import Filter

_MOST_NUMBERS = 10**6

Apis = Annotated[
    list[str] | None,
    typer.Option(
        "--api", metavar="NAME", help="Only this API; * and ? match. Repeatable."
    ),
]
Events = Annotated[
    list[str] | None,
    typer.Option("--event", metavar="TYPE", help="Only this event type. Repeatable."),
]
Modules = Annotated[
    list[str] | None,
    typer.Option(
        "--module", metavar="PATH", help="Only this module and those in it. Repeatable."
    ),
]
Steps = Annotated[
    str | None, typer.Option("--steps", metavar="N,N-M", help="Only these steps.")
]
Ranks = Annotated[
    str | None, typer.Option("--ranks", metavar="N,N-M", help="Only these ranks.")
]
Outermost = Annotated[
    bool, typer.Option("--outermost", help="Leave out calls made inside another.")
]


def open_filtered(
    path: Path,
    apis: list[str] | None,
    events: list[str] | None,
    modules: list[str] | None,
    steps: str | None,
    ranks: str | None,
    outermost: bool,
) -> tuple[Trace, Filter]:
    """A trace, and the filter that the options make."""
    from ..analysis import TraceError
    from ..analysis.filters import Filter

    numbers = _numbers("--steps", steps), _numbers("--ranks", ranks)
    where = Filter(apis or (), events or (), modules or (), *numbers, outermost)
    trace = open_trace(path, where.ranks[0] if len(where.ranks) == 1 else None)
    if not any(map(where.has_rank, trace.ranks)):
        known = ", ".join(map(str, trace.ranks))
        raise TraceError(f"{path}: it has none of the ranks {ranks}; it has {known}")
    return trace, where


def _numbers(option: str, text: str | None) -> list[int]:
    numbers: list[int] = []
    for item in () if text is None else text.split(","):
        bounds = [bound.strip() for bound in item.split("-", 1)]
        sound = all(bound.isdecimal() and len(bound) < 11 for bound in bounds)
        if not sound or not 0 <= int(bounds[-1]) - int(bounds[0]) < _MOST_NUMBERS:
            raise typer.BadParameter(
                f'"{item}" is neither a number nor a range such as 2-5',
                param_hint=option,
            )
        numbers += range(int(bounds[0]), int(bounds[-1]) + 1)
    return numbers
