"""What was released stays: the public interface, and traces of each format version."""

import json

import pytest

import tracebind
from tests.project.interface import ROOT, interface
from tracebind.analysis import load
from tracebind.generated.records import FORMAT_VERSION

FIXTURES = ROOT / "tests/fixtures"


def test_the_public_interface_only_grows_and_only_on_purpose():
    pinned = set((FIXTURES / "interface.txt").read_text().splitlines())
    present = set(interface())
    assert sorted(pinned - present) == [], "these were released, and must stay"
    assert sorted(present - pinned) == [], "pin these, or make them private"


def test_nothing_else_looks_public():
    names = {name for name in dir(tracebind) if not name.startswith("_")}
    modules = {path.stem for path in (ROOT / "tracer").iterdir()}
    modules |= {"codegen", "generated", "specs", "templates"}
    assert names - modules == set(tracebind.__all__)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_trace_of_each_version_opens_whole(cli, version):
    folder = FIXTURES / f"v{version}"
    expected = json.loads((folder / "trace.json").read_text())
    trace = load(folder / "trace")
    for name, rows in expected["tables"].items():
        assert trace.table(name, list(rows[0])).to_pylist() == rows
    lines = cli("calls", folder / "trace").stdout.splitlines()
    for line, call in zip(lines, expected["calls"], strict=True):
        assert {key: json.loads(line)[key] for key in call} == call
