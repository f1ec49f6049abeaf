"""`tracebind calls`."""

import sys

from . import _filters
from ._options import ApiOption, RankOption, StepsOption, TraceArgument


def command(
    trace: TraceArgument,
    api: ApiOption = None,
    event: _filters.EventOption = None,
    module: _filters.ModuleOption = None,
    steps: StepsOption = None,
    rank: RankOption = None,
    outermost: _filters.OutermostOption = False,
) -> None:
    """Print every launch as a line of JSON, in start order."""
    from ..analysis.calls import call_lines

    opened = _filters.open_filtered(trace, api, event, module, steps, rank, outermost)
    sys.stdout.writelines(call_lines(*opened))
