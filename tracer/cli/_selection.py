"""The options that choose part of a trace."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ..analysis import Trace

RankOption = Annotated[int | None, typer.Option(min=0, help="Read this rank alone.")]

_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")


def chosen_steps(trace: Trace, text: str | None) -> list[int] | None:
    """The trace's steps that text such as `3,5-8` names. Each item must name some."""
    from ..analysis import TraceError

    if text is None:
        return None
    known = sorted(set(trace.table("steps", ["step"])["step"].to_pylist()))
    chosen: set[int] = set()
    for item in text.split(","):
        if not (match := _RANGE.fullmatch(item)):
            raise TraceError(
                f"--steps takes numbers and ranges, as in 3,5-8; not {text!r}"
            )
        low, high = int(match[1]), int(match[2] or match[1])
        found = [step for step in known if low <= step <= high]
        if not found:
            have = (
                f"its steps run from {known[0]} to {known[-1]}"
                if known
                else "it has none"
            )
            raise TraceError(f"the trace has no step {item.strip()}; {have}")
        chosen.update(found)
    return sorted(chosen)
