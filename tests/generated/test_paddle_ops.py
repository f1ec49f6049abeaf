"""Paddle's four files of op definitions, generated and run on the installed Paddle."""

import importlib
import inspect
import math
import subprocess
import sys

import numpy as np
import pytest
import yaml

from tracebind.codegen import commands
from tracebind.codegen.importers import import_ops

pytestmark = pytest.mark.frameworks
paddle = pytest.importorskip("paddle", reason="needs Paddle")
F = paddle.nn.functional

FILES = {"ops": 470, "dygraph_ops": 35, "fused_ops": 80, "sparse_ops": 51}
# Between 0 and 1, where nearly every function is defined.
A, B = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 3)).astype("float32")
IMAGE = np.random.default_rng(1).normal(size=(1, 2, 4, 4)).astype("float32")
INDEX = np.array([2, 0, 2])
T = paddle.to_tensor

UNARY = """
    abs acos asin asinh atan atanh ceil conj cos cosh digamma erf erfinv exp expm1 floor
    gammaln i0 i0e i1 i1e inverse isfinite isinf isnan lgamma log log10 log1p log2
    nonzero numel reciprocal round rsqrt sign sin sinh sqrt square tan tanh trunc
    all amax amin any cumsum diag diag_embed diagonal max mean min squeeze stanh sum trace
    celu elu gelu hardshrink hardswish log_softmax relu relu6 selu sigmoid silu softplus
    softshrink softsign swish thresholded_relu
"""
BINARY = """
    add allclose atan2 copysign cross dist divide dot equal equal_all floor_divide fmax
    fmin gammaincc greater_equal greater_than heaviside isclose kron less_equal less_than
    logical_and logical_or logical_xor matmul maximum minimum multiply nextafter not_equal
    remainder subtract
"""
# A wrapper, its arguments, and the answer.
CASES = [
    ("add_n", ([A, B, A],), A + B + A),
    ("addmm", (A, A, B, 2.0), 2 * A + A @ B),
    ("argsort", (A,), (np.sort(A), np.argsort(A))),
    ("assign", (A,), A),
    ("bincount", (INDEX, None), np.bincount(INDEX)),
    ("bmm", (A[None], B[None]), (A @ B)[None]),
    ("cast", (A, paddle.float64), A.astype("float64")),
    ("clip", (A, 0.3, 0.6), A.clip(0.3, 0.6)),
    ("concat", ([A, B],), np.concatenate([A, B])),
    ("conv2d", (IMAGE, IMAGE), (IMAGE * IMAGE).sum(keepdims=True)),
    ("cumprod", (A, 1), A.cumprod(1)),
    ("det", (A,), np.linalg.det(A)),
    ("elementwise_pow", (A, B), A**B),
    ("embedding", (INDEX, A), A[INDEX]),
    ("expand", (A, [2, 3, 3]), np.stack([A, A])),
    ("eye", (2, 3), np.eye(2, 3, dtype="float32")),
    ("flip", (A, [0]), A[::-1]),
    ("full", ([2], 7), np.full(2, 7, "float32")),
    ("full_like", (INDEX, 7), np.full_like(INDEX, 7)),
    ("gather", (A, INDEX), A[INDEX]),
    ("index_select", (A, INDEX, 1), A[:, INDEX]),
    ("leaky_relu", (-A,), -0.02 * A),
    ("logsumexp", (A,), np.log(np.exp(A).sum(0))),
    ("matmul", (A, B, False, True), A @ B.T),
    ("matrix_power", (A, 2), A @ A),
    ("meshgrid", ([A[0], B[0]],), list(np.meshgrid(A[0], B[0], indexing="ij"))),
    ("mv", (A, B[0]), A @ B[0]),
    ("one_hot", (INDEX, 3), np.eye(3, dtype="float32")[INDEX]),
    ("ones", ([2],), np.ones(2, "float32")),
    ("p_norm", (A,), np.linalg.norm(A, axis=-1)),
    ("pad", (A, [0, 1, 2, 0], 0.0), np.pad(A, [(0, 1), (2, 0)])),
    ("pow", (A, 3), A**3),
    ("reshape", (A, [9]), A.ravel()),
    ("roll", (A, [1], [0]), np.roll(A, 1, 0)),
    # The op itself crashes when it is given these two arguments alone.
    ("scale", (A, 2.0), 2 * A),
    ("softmax", (A, -1), np.exp(A) / np.exp(A).sum(-1, keepdims=True)),
    ("split", (A, [1, 2], 0), [A[:1], A[1:]]),
    ("stack", ([A, B],), np.stack([A, B])),
    ("sum", (A, [1], "float64", True), A.sum(1, "float64", keepdims=True)),
    ("tile", (A, [2, 1]), np.tile(A, (2, 1))),
    ("topk", (A,), (A.max(1, keepdims=True), A.argmax(1, keepdims=True))),
    ("transpose", (A, [1, 0]), A.T),
    ("tril", (A, 0), np.tril(A)),
    ("unbind", (A,), list(A)),
    ("unsqueeze", (A, [0]), A[None]),
    ("where", (A > B, A, B), np.maximum(A, B)),
]


@pytest.fixture(scope="module")
def folder(samples):
    return samples / "paddle_ops_yaml"


@pytest.fixture(scope="module")
def imported(folder):
    ops, skipped = import_ops("paddle_ops", paths=[folder])
    return {op.name: op for op in ops}, {op.name: op.reason for op in skipped}


@pytest.fixture(scope="module")
def project(folder, tmp_path_factory):
    spec = tmp_path_factory.mktemp("paddle") / "traced_c_ops.yaml"
    source = {"format": "paddle_ops", "path": str(folder)}
    spec.write_text(yaml.dump({"module": spec.stem, "imports": [source]}))
    commands.generate([spec], spec.parent)
    return spec.parent


@pytest.fixture(scope="module")
def ops(project):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(project)
        return importlib.import_module("traced_c_ops")


def tensors(value):
    if isinstance(value, list | tuple):
        return type(value)(map(tensors, value))
    return T(value) if isinstance(value, np.ndarray | np.generic) else value


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("file", FILES)
def test_every_op_and_twin_is_imported_or_has_a_reason(folder, imported, file):
    ops, skipped = imported
    entries = yaml.load((folder / f"{file}.yaml").read_bytes(), yaml.CSafeLoader)
    assert len(entries) == FILES[file]
    for entry in entries:
        name = ("sparse_" if file == "sparse_ops" else "") + entry["op"]
        twins = [name.removesuffix("_") + "_"] if "inplace" in entry else []
        for spelling in (name, *twins):
            assert spelling in ops or "installed Paddle" in skipped[spelling]
            assert spelling in ops or file in ("ops", "fused_ops")
        assert all(ops[twin].writes for twin in twins if twin in ops)


def test_ops_that_disagree_are_reported_and_left_out(imported, project, ops):
    differing = {name: why for name, why in imported[1].items() if " it takes " in why}
    assert sorted(differing) == [
        "argmax",
        "argmin",
        "repeat_interleave",
        "repeat_interleave_with_tensor_index",
        "rms_norm",
        "weight_dequantize",
    ]
    lock = (project / "traced_c_ops.lock.yaml").read_text()
    for name, reason in imported[1].items():
        assert reason in lock
        assert not hasattr(ops, name)


def test_the_wrappers_pass_ruff(project):
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=E,F,B"]
    subprocess.run([*command, "--ignore=E501", "--no-cache", project], check=True)


def test_unary_and_binary_ops_agree_with_the_public_functions(ops):
    for names, values in ((UNARY, (A,)), (BINARY, (A, B))):
        for name in names.split():
            arguments = tensors(values)
            public = getattr(paddle, name, None) or getattr(F, name)
            # The op's default is the last axis, and the function's is all of them.
            options = {"axis": -1} if name == "cumsum" else {}
            ours = getattr(ops, name)(*arguments)
            assert_same(ours, public(*arguments, **options))


@pytest.mark.parametrize(
    ("name", "arguments", "answer"), CASES, ids=[c[0] for c in CASES]
)
def test_ops_agree_with_numpy(ops, name, arguments, answer):
    wrapper = getattr(ops, name)
    assert_same(wrapper(*tensors(arguments)), tensors(answer))
    keywords = inspect.signature(wrapper).bind(*tensors(arguments)).arguments
    assert_same(wrapper(**keywords), tensors(answer))


def test_twins_write_to_their_first_argument(ops, imported):
    twins = 0
    for names, values in ((UNARY, (A,)), (BINARY, (A, B))):
        for name in names.split():
            if f"{name}_" in imported[0]:
                twins += 1
                first, *rest = tensors(values)
                answer = getattr(ops, name)(first, *rest).numpy().copy()
                assert getattr(ops, f"{name}_")(first, *rest) is first
                np.testing.assert_allclose(first.numpy(), answer, err_msg=name)
                twin = imported[0][f"{name}_"]
                assert twin.writes == (twin.parameters[0].name,)
                assert imported[0][name].writes == ()
    assert twins > 40


def test_optional_inputs_and_intermediate_outputs(ops):
    normal = ops.layer_norm(T(A), scale=None, bias=None)
    assert_same(normal, F.layer_norm(T(A), 3))
    assert inspect.signature(ops.layer_norm).return_annotation == "paddle.Tensor"


def test_an_argument_named_lambda(ops):
    assert_same(ops.mish(T(A), lambda_=20.0), F.mish(T(A)))


def test_an_optimizer_writes_to_its_parameter(ops, imported):
    parameter = T(A)
    ops.sgd_(parameter, T(np.float32(0.5)), T(B), None)
    assert_same(parameter, T(A - B / 2))
    assert imported[0]["sgd_"].writes == ("param", "master_param")


def test_sparse_ops(ops):
    sparse = ops.sparse_to_sparse_coo(T(np.triu(A)), 2)
    assert sparse.nnz() == 6
    assert_same(ops.sparse_to_dense(ops.sparse_sin(sparse)), T(np.sin(np.triu(A))))


def test_a_fused_op(ops):
    result = ops.fused_softmax_mask(T(IMAGE), T(IMAGE[:, :1]))
    assert_same(result, F.softmax(T(IMAGE + IMAGE[:, :1])))


def test_to_static(ops, to_static, record, recording):
    def model(x):
        return ops.scale(ops.matmul(x, ops.eye(3, 3)), 2.0)

    static = to_static(model)
    with record(recording) as launches:
        assert_same(static(T(A)), T(2 * A))
    # The bytecode translator leaves raw ops to run eagerly, on real tensors.
    is_eager = not to_static.keywords["full_graph"]
    assert [launch.result.shape for launch in launches] == [(3, 3)] * (
        3 * is_eager * recording
    )


def test_launches_have_every_argument_and_gradients_flow(ops, record):
    x = T(A, stop_gradient=False)
    with record() as launches:
        ops.sum(ops.scale(x, bias=1.0, scale=math.pi)).backward()
    assert_same(x.grad, T(np.full_like(A, math.pi)))
    scale, total = launches
    assert (scale.api, total.api) == ("paddle._C_ops.scale", "paddle._C_ops.sum")
    assert scale.args[0].shape == scale.result.shape == (3, 3)
    assert scale.args[1:] == (math.pi, 1.0, True)
