import os
import threading

import pytest

from tests.analysis.exports.traces import everything, exported, strict_json
from tracebind.analysis import TraceError, load
from tracebind.analysis.exports import export


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("format", ["chrome", "perfetto", "parquet"])
def test_an_interrupted_export_leaves_the_old_one(tmp_path, format):
    path = exported(everything(), tmp_path, format, steps=[1])
    before, calls = contents(tmp_path), []

    def interrupt(rows):
        calls.append(rows)
        if len(calls) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(everything(), path, format, advance=interrupt)
    assert contents(tmp_path) == before


def test_the_trace_itself_is_never_replaced(tmp_path):
    path = exported(everything(), tmp_path)
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(TraceError, match="the trace itself"):
        export(load(path), tmp_path / "link")


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "new folder" / "é.json")
    export(everything(), tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert strict_json(tmp_path / "new folder" / "é.json")["traceEvents"]


def test_a_pipe_stays_a_pipe(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(
        target=lambda: received.append(pipe.read_bytes()), daemon=True
    )
    reader.start()
    export(everything(), pipe)
    reader.join(60)
    assert pipe.is_fifo()
    assert received == [exported(everything(), tmp_path).read_bytes()]
