"""The C core leaks no references, and is clean under the sanitizers."""

import contextlib
import gc
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import tracebind
from tests.runtime.reading import call, f
from tracebind.generated import numpy as wrapped

FORK_TEST = "test_a_child_forked_inside_a_call_leaves_its_parents_records"
OPTIONS = [
    {},
    {"with_stack": True, "record_addresses": True, "record_ranges": True},
    {"profile_memory": True, "sample_rate": 0.5, "profiler_level": 1},
    {"flight_recorder": True, "timeline_limit": 0.25},
    {"timeline_limit": 0.05},
    {"schedule": tracebind.Schedule(warmup=1)},
]


def _exercise(values):
    with tracebind.RecordEvent("é" * 5000), contextlib.suppress(ValueError):
        f(*values, key=values, é={1: values})
        call(lambda: values)
        wrapped.add.reduce(values[0])
        kernel = tracebind.Kernel("json.dumps", writes=("0",))
        assert kernel(1) == "1" and kernel.__doc__ and kernel == kernel.__wrapped__
        call(int, "x")


def _blocks():
    gc.collect()
    sys._clear_type_cache()
    return sys.getallocatedblocks()


@pytest.mark.parametrize("options", OPTIONS)
def test_no_reference_leaks(tmp_path, options):
    values = [
        np.ones(2, int),
        np.zeros(1, "U1"),
        np.float32(1),
        np.dtype("f4"),
        object(),
    ]
    values += [2**90, "é" * 5000, b"b", range(3), slice(1, [2]), type("T", (), {})()]
    watched = [*values, f, call, ValueError, type(values[-1])]

    def record(name, rounds):
        with tracebind.Profiler(tmp_path / name, **options) as profiler:
            for _ in range(rounds):
                _exercise(values)
                profiler.step()

    record("warm", 50)
    blocks, counts = _blocks(), [*map(sys.getrefcount, watched)]
    record("counted", 600)
    assert _blocks() - blocks < 200
    assert [*map(sys.getrefcount, watched)] == counts


def test_the_recorder_under_address_and_undefined_behaviour_sanitizers(root, tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    asked = ["gcc", "-print-file-name=libasan.so"]
    library = subprocess.check_output(asked, text=True).strip()
    if not os.path.isabs(library):
        pytest.skip("needs gcc's AddressSanitizer")
    package = tmp_path / "tracebind"
    unused = shutil.ignore_patterns("_core.*.so", "__pycache__", "aten")
    shutil.copytree(Path(tracebind.__file__).parent, package, ignore=unused)
    flags = "-O1 -g -fPIC -shared -fno-strict-aliasing -fsanitize=address,undefined"
    subprocess.run(
        ["gcc", *flags.split(), "-fno-sanitize-recover=all", f"-I{root}/generated"]
        + [f"-I{sysconfig.get_path('include')}", "-o", package / "runtime/_core.so"]
        + sorted((root / "tracer/runtime/core").glob("*.c")),
        check=True,
    )
    # C++ libraries throw through the sanitizer, so their runtime must be there first.
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "PYTHONMALLOC": "malloc",
        "LD_PRELOAD": f"{library} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    probe = "from tracebind.runtime import _core; print(_core.__file__)"
    used = subprocess.check_output([sys.executable, "-c", probe], env=environment)
    assert used.decode().startswith(str(package))
    files = ["arguments", "kernel", "spans", "controls", "storage", "memory"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider"]
        + [f"--basetemp={tmp_path}/runs", "--capture=sys"]
        # These measure memory, which the sanitizer changes.
        + ["-k", "not stay_small and not page_faults"]
        + [f"tests/runtime/test_{name}.py" for name in files]
        + [f"tests/runtime/test_processes.py::{FORK_TEST}"],
        cwd=root,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-6000:]
