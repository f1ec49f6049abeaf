"""Records a block under capture, and reads the trace back."""

from contextlib import contextmanager
from functools import cached_property

import pytest

import tracebind
from tracebind.analysis import load


class Recording:
    """What a `with captured():` block recorded."""

    def __init__(self, folder, profiler):
        self.folder, self.profiler = folder, profiler

    @cached_property
    def trace(self):
        return load(self.folder)

    def rows(self, query):
        return [tuple(row.values()) for row in self.trace.rows(query)]

    def column(self, query):
        return [value for (value,) in self.rows(query)]

    @property
    def ops(self):
        apis = self.column("SELECT api FROM launches ORDER BY start_ns")
        return [api.removeprefix("torch.ops.") for api in apis]

    def spans(self, event):
        return self.column(
            f"SELECT name FROM spans WHERE event = '{event}' ORDER BY start_ns"
        )

    @property
    def warnings(self):
        return " ".join(self.trace.warnings)


@pytest.fixture
def captured(tmp_path_factory):
    @contextmanager
    def record(capture="torch", **options):
        folder = tmp_path_factory.mktemp("trace")
        with tracebind.Profiler(folder, capture=capture, **options) as profiler:
            yield Recording(folder, profiler)

    return record
