"""`tracebind sql`."""

from decimal import Decimal
from typing import Annotated, Any

import typer

from ._output import (
    CsvOption,
    JsonOption,
    TraceArgument,
    open_trace,
    print_csv,
    print_json,
    print_table,
    refuse_both,
    say,
)


def command(
    trace: TraceArgument,
    query: Annotated[
        str | None,
        typer.Argument(
            metavar="[QUERY]", help="DuckDB SQL. Without it, list the tables."
        ),
    ] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Query a trace's tables."""
    from ..analysis.tables import SCHEMAS

    refuse_both(as_json, as_csv)
    opened = open_trace(trace)
    if query is None:
        names = ["table", "rows", "columns"]
        rows = [(n, opened.count(n), " ".join(s.names)) for n, s in SCHEMAS.items()]
    else:
        table = opened.sql(query)
        names = _distinct(table.column_names)
        rows = list(
            zip(*(map(_plain, c.to_pylist()) for c in table.columns), strict=True)
        )
    named = [dict(zip(names, row, strict=True)) for row in rows]
    if as_json:
        print_json(named)
    elif as_csv:
        print_csv(named, names)
    elif names:
        print_table(named, names, units=False)
    else:
        say("The statement gave no table.")


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a dict would keep only one of them."""
    seen: list[str] = []
    for name in names:
        while name in seen:
            name += "_"
        seen.append(name)
    return seen


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value
