"""Records a block of code in this process, and reads back its launches."""

import contextlib
import functools
import itertools
from typing import NamedTuple

import pytest

import tracebind


class Launch(NamedTuple):
    api: str
    event: str
    args: tuple
    result: object


@pytest.fixture
def record(tmp_path):
    """`with record() as launches` fills the list when the block ends."""
    from tracebind.analysis import load

    numbers = itertools.count()

    @contextlib.contextmanager
    def recording(enabled=True):
        launches = []
        if not enabled:
            yield launches
            return
        folder = tmp_path / f"trace{next(numbers)}"
        with tracebind.Profiler(folder):
            yield launches
        trace = load(folder)
        for row in trace.table("launches").sort_by("start_ns").to_pylist():
            args = trace.config(row["config_id"]).args
            result = trace.result(row["result_id"])
            launches.append(Launch(row["api"], row["event"], args, result))

    return recording


@pytest.fixture(params=[False, True], ids=["off", "on"])
def recording(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["ast", "sot"])
def to_static(request):
    """Each of Paddle's two translators, set to compile even the smallest graph."""
    from paddle import jit
    from paddle.jit.sot.utils import min_graph_size_guard

    with min_graph_size_guard(0):
        yield functools.partial(jit.to_static, full_graph=request.param, backend=None)
