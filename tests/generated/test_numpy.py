"""`tracebind.generated.numpy` as a drop-in for `import numpy as np`."""

import inspect
import pickle
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numpy
import pytest

import tracebind
from tracebind.analysis import load
from tracebind.generated import numpy as np

# Each module says `import numpy as np`, and some say `from numpy import f`.
PLUGIN = """
import numpy
import tracebind
from tracebind.generated import numpy as traced

profiler = tracebind.Profiler("trace", start_profile=False)

def pytest_collection_finish(session):
    swaps = {id(numpy): traced}
    for real, mirror in [(numpy, traced), (numpy.linalg, traced.linalg), (numpy.fft, traced.fft)]:
        swaps[id(real)] = mirror
        for name in mirror.__all__:
            if isinstance(kernel := getattr(mirror, name), tracebind.Kernel):
                swaps[id(kernel.__wrapped__)] = kernel
    for module in {item.module for item in session.items}:
        for name, value in vars(module).items():
            vars(module)[name] = swaps.get(id(value), value)
    profiler.start()

def pytest_sessionfinish():
    profiler.stop()
"""


def test_calls_are_traced_under_their_targets_names(tmp_path):
    with tracebind.Profiler(tmp_path / "trace"):
        spectrum = np.fft.fft(np.ones(4))
        size = np.linalg.norm(spectrum)
    assert size == 4
    traced = load(tmp_path / "trace").sql("select api from launches order by start_ns")
    assert traced["api"].to_pylist() == [
        "numpy.ones",
        "numpy.fft.fft",
        "numpy.linalg.norm",
    ]


def test_other_names_are_numpys_own():
    for name in ("random", "testing", "float32", "ndarray", "pi", "r_", "__version__"):
        assert getattr(np, name) is getattr(numpy, name)
    assert np.linalg.LinAlgError is numpy.linalg.LinAlgError
    with pytest.raises(AttributeError, match="nothing"):
        _ = np.nothing


@pytest.mark.parametrize("part", ["", ".linalg", ".fft"])
def test_star_imports_and_dir_give_the_same_names(part):
    real, traced = {}, {}
    exec(f"from numpy{part} import *; import numpy{part} as module", real)
    name = f"tracebind.generated.numpy{part}"
    exec(f"from {name} import *; import {name} as module", traced)
    assert traced.keys() == real.keys()
    assert dir(traced["module"]) == dir(real["module"])
    assert any(isinstance(value, tracebind.Kernel) for value in traced.values())


def test_every_wrapper_leads_to_its_function():
    for mirror, real in [(np, numpy), (np.linalg, numpy.linalg), (np.fft, numpy.fft)]:
        kernels = {name: getattr(mirror, name) for name in mirror.__all__}
        kernels = {n: k for n, k in kernels.items() if isinstance(k, tracebind.Kernel)}
        assert len(kernels) > 15
        for name, kernel in kernels.items():
            assert kernel.__wrapped__ is getattr(real, name)


def test_a_wrapper_looks_like_its_function():
    assert inspect.signature(np.linalg.norm) == inspect.signature(numpy.linalg.norm)
    assert np.matmul.__doc__ == numpy.matmul.__doc__
    assert np.add.reduce([1, 2, 3]) == 6
    assert pickle.loads(pickle.dumps(np.sqrt))(4) == 2


def test_numpys_own_tests_give_the_same_results_while_recording(python, tmp_path):
    pytest.importorskip("hypothesis", reason="NumPy's tests need hypothesis")
    home = Path(numpy.__file__).parent
    core = "_core" if (home / "_core/tests").is_dir() else "core"
    modules = ["linalg/tests/test_linalg.py", "fft/tests/test_pocketfft.py"]
    modules.append(f"{core}/tests/test_numeric.py")
    (tmp_path / "through_wrappers.py").write_text(PLUGIN)
    (tmp_path / "pytest.ini").touch()

    def outcomes(*options):
        python(
            "import sys, pytest; pytest.main(sys.argv[1:])",
            *("-c", "pytest.ini", "-m", "not slow", "--junitxml=report.xml", *options),
            *("-p", "no:cacheprovider", "--assert=plain"),
            *(home / module for module in modules),
        )
        cases = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
        return [(case.get("name"), [child.tag for child in case]) for case in cases]

    bare = outcomes()
    assert sum(not problems for _, problems in bare) > 1000
    assert outcomes("-p", "through_wrappers") == bare
    counts = load(tmp_path / "trace").sql("select count(distinct api) n from launches")
    assert counts["n"][0].as_py() > 100
