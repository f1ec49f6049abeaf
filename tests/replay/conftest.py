import runpy
from types import SimpleNamespace

import pytest


@pytest.fixture
def replay(command, tmp_path):
    """Replays a source, or lines, and calls each emitted test."""

    def run(source, *options):
        if isinstance(source, list):
            (tmp_path / "lines.txt").write_text("\n".join(source), "utf-8")
            source = "lines.txt"
        printed = command("replay", source, "-o", "test_out.py", *options)
        module = runpy.run_path("test_out.py")
        done = SimpleNamespace(passed=[], failed={}, skipped={}, module=module)
        done.text = (tmp_path / "test_out.py").read_text("utf-8")
        done.out, done.err = printed
        for name, test in module.items():
            if name.startswith("test_"):
                _call(name, test, done)
        return done

    return run


def _call(name, test, done):
    for mark in getattr(test, "pytestmark", ()):
        done.skipped[name] = mark.kwargs["reason"]
        return
    try:
        test()
    except pytest.skip.Exception as skip:
        done.skipped[name] = str(skip)
    except (Exception, pytest.fail.Exception) as error:
        done.failed[name] = repr(error)[:300]
    else:
        done.passed.append(name)
