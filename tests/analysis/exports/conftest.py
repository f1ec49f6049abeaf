import pytest

from tests.analysis.exports.trace_processor import TraceProcessor


@pytest.fixture(scope="session")
def processor():
    running = TraceProcessor()
    yield running
    running.close()
