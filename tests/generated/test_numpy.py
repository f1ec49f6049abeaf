"""`tracebind.generated.numpy` as a drop-in for `import numpy as np`."""

import inspect
import pickle
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numpy
import pytest

import tracebind
from tracebind.analysis import load
from tracebind.generated import numpy as np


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


def through_wrappers(source):
    """The one edit that a user makes: the imports."""
    source = source.replace("import numpy as np", f"import {np.__name__} as np")
    pattern = r"(?m)^from numpy(\.linalg|\.fft)? import"
    return re.sub(pattern, rf"from {np.__name__}\1 import", source)


def test_numpys_own_tests_give_the_same_results_while_recording(cli, tmp_path):
    pytest.importorskip("hypothesis", reason="NumPy's tests need hypothesis")
    home = Path(numpy.__file__).parent
    core = "_core" if (home / "_core/tests").is_dir() else "core"
    modules = ["linalg/tests/test_linalg.py", "fft/tests/test_pocketfft.py"]
    modules.append(f"{core}/tests/test_numeric.py")
    (tmp_path / "pytest.ini").touch()

    def outcomes(name, edit):
        (tmp_path / name).mkdir()
        for module in (home / module for module in modules):
            source = edit(module.read_text("utf-8"))
            (tmp_path / name / module.name).write_text(source, "utf-8")
        cli(
            *("run", "-o", f"{name}-trace", "-m", "pytest", name, "--assert=plain"),
            *("-m", "not slow", "--hypothesis-seed=0", f"--junitxml={name}.xml"),
            code=None,
        )
        cases = ElementTree.parse(tmp_path / f"{name}.xml").iter("testcase")
        return [(case.get("name"), [child.tag for child in case]) for case in cases]

    bare = outcomes("bare", str)
    assert sum(not problems for _, problems in bare) > 500
    assert outcomes("traced", through_wrappers) == bare
    traced = load(tmp_path / "traced-trace").sql("select distinct api from launches")
    apis = set(traced["api"].to_pylist())
    assert len(apis) > 100
    assert {"numpy.linalg.svd", "numpy.fft.rfftn", "numpy.cross"} <= apis
