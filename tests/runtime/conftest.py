import textwrap

import pytest

import tracebind
from tests.runtime.reading import PRELUDE, f, launches


@pytest.fixture
def out(tmp_path):
    """Where a test's trace goes; scripts call it "out"."""
    yield tmp_path / "out"
    if profiler := tracebind.current_profiler():
        profiler.stop()


@pytest.fixture
def script(python):
    """Like `python`, with `f`, `call` and the usual imports defined."""
    return lambda source, *args, **options: python(
        PRELUDE + textwrap.dedent(source), *args, **options
    )


@pytest.fixture
def read_back(tmp_path_factory):
    """What a trace holds for each value, each passed in a launch of its own."""

    def record(*values):
        folder = tmp_path_factory.mktemp("values")
        with tracebind.Profiler(folder):
            for value in values:
                f(value)
        return [launch.args[0] for launch in launches(folder)]

    return record
