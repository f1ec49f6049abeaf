"""PyTorch's transforms give the same results through wrappers, recording or not."""

import io

import pytest

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch", reason="needs PyTorch")

import tracebind  # noqa: E402
from tracebind.generated import aten  # noqa: E402
from tracebind.generated import torch as traced  # noqa: E402


def bare(x, w):
    hidden = torch.nn.functional.gelu(torch.matmul(x, w), approximate="tanh")
    return torch.linalg.vector_norm(torch.add(hidden, x, alpha=2), dim=-1)


def mirrored(x, w):
    hidden = traced.nn.functional.gelu(traced.matmul(x, w), approximate="tanh")
    return traced.linalg.vector_norm(traced.add(hidden, x, alpha=2), dim=-1)


def declared(x, w):
    hidden = aten.gelu(aten.matmul(x, w), approximate="tanh")
    return aten.linalg_vector_norm(aten.add_Tensor(hidden, x, alpha=2), dim=[-1])


CALLS = 4


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, w):
        return self.function(x, w)


@pytest.fixture(params=[mirrored, declared])
def wrapped(request):
    torch.compiler.reset()
    return request.param


@pytest.fixture
def inputs():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(3, 4, generator=generator, requires_grad=True)
    return x, torch.randn(4, 4, generator=generator, requires_grad=True)


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def with_gradients(function, inputs):
    result = function(*inputs)
    return result, *torch.autograd.grad(result.sum(), inputs)


def under_autocast(function, inputs):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return with_gradients(function, (inputs[0].bfloat16(), inputs[1]))


def under_vmap(function, inputs):
    return torch.vmap(function, in_dims=(0, None))(*inputs)


def per_sample_gradients(function, inputs):
    return under_vmap(torch.func.grad(function, argnums=1), inputs)


def forward_gradients(function, inputs):
    return torch.func.jvp(function, inputs, inputs)


def in_inference_mode(function, inputs):
    with torch.inference_mode():
        return function(*inputs)


def functionalized(function, inputs):
    return torch.func.functionalize(function)(*inputs)


@pytest.mark.parametrize(
    "transform",
    [
        with_gradients,
        under_autocast,
        under_vmap,
        per_sample_gradients,
        forward_gradients,
        in_inference_mode,
        functionalized,
    ],
)
def test_eager_transforms(transform, wrapped, inputs, record, recording):
    with record(recording) as launches:
        result = transform(wrapped, inputs)
    assert_same(result, transform(bare, inputs))
    assert len(launches) == CALLS * recording


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_makes_one_graph(wrapped, dynamic, inputs, record, recording):
    compiled = torch.compile(
        wrapped, fullgraph=True, backend="aot_eager", dynamic=dynamic
    )
    with record(recording) as launches:
        result = with_gradients(compiled, inputs)
    torch.testing.assert_close(result, with_gradients(bare, inputs))
    assert launches == []


def test_functions_that_the_compiler_treats_specially(inputs, record):
    def step(library, x):
        y = library.cond(x.sum() > 0, lambda y: library.sin(y), library.clone, (x,))
        y = library.einsum("ij,jk->ik", y, y) + library.tensor([library.numel(x)])
        return library.nn.functional.max_pool1d(library.split(y, 2)[0], 2)

    square = inputs[1].detach()
    compiled = torch.compile(step, fullgraph=True, backend="eager")
    with record() as launches:
        assert_same(compiled(traced, square), compiled(torch, square))
    assert launches == []


def test_starting_to_record_does_not_compile_again(wrapped, inputs, record):
    graphs = []
    compiled = torch.compile(
        wrapped, fullgraph=True, backend=lambda g, _: graphs.append(g) or g.forward
    )
    compiled(*inputs)
    with record():
        assert_same(compiled(*inputs), bare(*inputs))
    assert len(graphs) == 1


def test_a_wrapper_itself_compiles(inputs, record, recording):
    torch.compiler.reset()
    for wrapper in (traced.matmul, aten.matmul):
        with record(recording) as launches:
            result = torch.compile(wrapper, fullgraph=True, backend="eager")(*inputs)
        assert_same(result, torch.matmul(*inputs))
        assert launches == []


@pytest.mark.parametrize("strict", [False, True])
def test_export(wrapped, strict, inputs, record, recording):
    with record(recording) as launches:
        program = torch.export.export(Layer(wrapped), inputs, strict=strict)
        result = program.module()(*inputs)
    assert_same(result, bare(*inputs))
    assert launches == []
    targets = [
        node.target for node in program.graph.nodes if node.op == "call_function"
    ]
    assert [target.namespace for target in targets] == ["aten"] * CALLS


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_make_fx_launches_nothing(wrapped, mode, inputs, record):
    from torch.fx.experimental.proxy_tensor import make_fx

    with record() as launches:
        graph = make_fx(wrapped, tracing_mode=mode)(*inputs)
    assert_same(graph(*inputs), bare(*inputs))
    assert launches == []


def test_symbolic_trace_launches_nothing(wrapped, inputs, record):
    with record() as launches:
        graph = torch.fx.symbolic_trace(wrapped)
    assert_same(graph(*inputs), bare(*inputs))
    assert launches == []


def with_factories(x):
    return traced.cat([x, traced.ones(1, 4), aten.zeros([1, 4]), traced.eye(4)])


@pytest.mark.parametrize("compiler", ["export", "make_fx", "compile"])
def test_factories_and_lists_in_a_graph_launch_nothing(compiler, inputs, record):
    from torch.fx.experimental.proxy_tensor import make_fx

    x = inputs[0]
    with record() as launches:
        if compiler == "export":
            layer = Layer(lambda x, _: with_factories(x))
            result = torch.export.export(layer, inputs).module()(*inputs)
        elif compiler == "make_fx":
            result = make_fx(with_factories, tracing_mode="symbolic")(x)(x)
        else:
            result = torch.compile(with_factories, fullgraph=True, backend="eager")(x)
    assert_same(result, with_factories(x))
    assert launches == []


def test_only_calls_outside_the_graphs_are_launches(wrapped, inputs, record):
    def step(x, w):
        first = wrapped(x, w)
        return first + torch.compiler.disable(wrapped)(x, w) + wrapped(x, w)

    with record() as launches:
        result = torch.compile(step, backend="eager")(*inputs)
    assert_same(result, 3 * bare(*inputs))
    assert len(launches) == CALLS


def test_the_recorder_is_not_compiled_where_a_compiler_gives_up(record):
    from torch._dynamo.utils import counters

    def step(x):
        # A break in a loop makes the whole frame run eagerly, with the compiler on.
        for _ in range(2):
            torch._dynamo.graph_break()
            x = traced.neg(x)
        return x

    # The recorder describes a sparse tensor in Python.
    x = traced.neg(torch.ones(2).to_sparse())
    counters.clear()
    with record() as launches:
        torch.compile(step, backend="eager")(x)
    assert (counters["frames"]["total"], len(launches)) == (1, 2)


def test_guards_leave_a_compiler_alone(wrapped, inputs, record):
    compiled = torch.compile(wrapped, fullgraph=True, backend="eager")
    with record() as launches:
        with tracebind.sot_simulation_mode_guard():
            torch.jit.trace(wrapped, inputs, check_trace=False)
        with tracebind.to_static_mode_guard():
            assert_same(compiled(*inputs), wrapped(*inputs))
    assert [launch.event for launch in launches] == ["StaticKernelLaunch"] * CALLS


def test_a_wrappers_first_call_may_be_compiled(python):
    python("""
        import torch as real
        from tracebind.generated import aten, torch

        @torch.compile(fullgraph=True, backend="eager")
        def step(x):
            y = torch.nn.functional.softmax(torch.sin(x), dim=0, dtype=torch.float64)
            return aten.cumsum(torch.cat([y, torch.ones(1)]), 0)

        assert step(real.zeros(2)).tolist() == [0.5, 1, 2]
    """)


@pytest.mark.parametrize(
    "wrapper", [traced.relu, traced.nn.functional.relu, traced.linalg.det]
)
def test_a_saved_wrapper_is_its_target(wrapper):
    ours = io.BytesIO()
    torch.save(Layer(wrapper).__dict__, ours)
    ours.seek(0)
    assert b"tracebind" not in ours.getvalue()
    assert torch.load(ours, weights_only=False)["function"] is wrapper.__wrapped__


def test_a_saved_model_loads_without_tracebind(tmp_path, python):
    layer = torch.nn.TransformerEncoderLayer(4, 1, activation=traced.nn.functional.gelu)
    torch.save(layer, tmp_path / "layer.pt")
    python("""
        import sys
        sys.modules["tracebind"] = None
        import torch
        layer = torch.load("layer.pt", weights_only=False)
        assert layer.activation is torch.nn.functional.gelu
    """)
