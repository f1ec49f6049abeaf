"""`tracebind calls`."""

import sys

from . import _filters
from ._output import TraceArgument
from ._selection import RankOption


def command(
    trace: TraceArgument,
    api: _filters.Apis = None,
    event: _filters.Events = None,
    module: _filters.Modules = None,
    steps: _filters.Steps = None,
    rank: RankOption = None,
    outermost: _filters.Outermost = False,
) -> None:
    """Print every launch as a line of JSON, in start order."""
    from ..analysis.calls import call_lines

    opened = _filters.open_filtered(trace, api, event, module, steps, rank, outermost)
    sys.stdout.writelines(call_lines(*opened))
