"""Every kind of PyTorch tensor is recorded with no crash, copy or warning."""

import warnings
import weakref

import pytest

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch", reason="needs PyTorch")

from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from tracebind.generated import aten  # noqa: E402
from tracebind.generated import torch as traced  # noqa: E402


class Plain(torch.Tensor):
    pass


class Watched(torch.Tensor):
    seen = []

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        cls.seen.append(function)
        return super().__torch_function__(function, types, args, kwargs)


class Wrapper(torch.Tensor):
    """It has no storage, and answers even for its sizes in Python."""

    seen = []

    @staticmethod
    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        cls.seen.append(function)
        return cls(function(args[0].inner, *args[1:], **(kwargs or {})))


def ones():
    return torch.ones(2, 3)


def nested(layout):
    return torch.nested.nested_tensor([torch.ones(1, 3), ones()], layout=layout)


FLAT = {"shape": (2, 3), "dtype": "float32"}
KINDS = {
    "transposed": (lambda: ones().T, {"shape": (3, 2), "strides": (1, 3)}),
    "expanded": (lambda: torch.ones(3).expand(2, 3), {"strides": (0, 1)}),
    "empty": (lambda: torch.ones(0, 3), {"shape": (0, 3)}),
    "scalar": (lambda: torch.tensor(1), {"shape": (), "dtype": "int64"}),
    "parameter": (lambda: torch.nn.Parameter(ones()), {"requires_grad": True}),
    "conjugate": (lambda: ones().cfloat().conj(), {"dtype": "complex64"}),
    "negated": (lambda: ones().cfloat().conj().imag, FLAT),
    "float8": (lambda: ones().to(torch.float8_e4m3fn), {"dtype": "float8_e4m3fn"}),
    "zero": (lambda: torch._efficientzerotensor((2, 3)), FLAT),
    "meta": (lambda: ones().to("meta"), {**FLAT, "device": "meta"}),
    "coo": (lambda: ones().to_sparse(), {**FLAT, "layout": "sparse_coo"}),
    "csr": (lambda: ones().to_sparse_csr(), {**FLAT, "layout": "sparse_csr"}),
    "mkldnn": (lambda: ones().to_mkldnn(), FLAT),
    "nested": (lambda: nested(torch.strided), {"layout": "nested"}),
    "jagged": (lambda: nested(torch.jagged), {"shape": (2, None, 3)}),
    "quantized": (
        lambda: torch.quantize_per_tensor(ones(), 0.1, 0, torch.qint8),
        {"shape": (2, 3), "dtype": "qint8"},
    ),
    "fake": (lambda: FakeTensorMode().from_tensor(ones()), {**FLAT, "device": "cpu"}),
    "subclass": (lambda: ones().as_subclass(Plain), FLAT),
    "wrapper": (lambda: Wrapper(ones()), FLAT),
}


@pytest.fixture(params=[traced.clone, aten.clone], ids=["mirrored", "declared"])
def clone(request):
    return request.param


@pytest.mark.parametrize("kind", KINDS)
def test_recorded_quietly(kind, clone, record, capfd):
    make, expected = KINDS[kind]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tensor = make()
        bare = torch.clone(tensor)
    capfd.readouterr()
    with record() as launches, warnings.catch_warnings():
        warnings.simplefilter("error")
        result = clone(tensor)
    assert capfd.readouterr() == ("", "")
    assert (result.dtype, result.layout) == (bare.dtype, bare.layout)
    (launch,) = launches
    assert {key: getattr(launch.args[0], key) for key in expected} == expected
    assert launch.result.shape == launch.args[0].shape

    alive = weakref.ref(tensor)
    del tensor, result, bare
    assert alive() is None or kind == "fake"


def test_a_copy_on_write_tensor_stays_so(record):
    original = ones()
    lazy = torch._lazy_clone(original)
    with record() as launches:
        results = [traced.sum(lazy), traced._lazy_clone(lazy), aten._lazy_clone(lazy)]
    assert all(map(torch._C._is_cow_tensor, [original, lazy, *results[1:]]))
    assert [launch.args[0].shape for launch in launches] == [(2, 3)] * 2


def test_a_recorded_tensor_can_still_grow(clone, record):
    tensor = ones()
    with record():
        clone(tensor)
    assert tensor.resize_(100).shape == (100,)


@pytest.mark.parametrize(
    "make", [lambda: ones().as_subclass(Watched), KINDS["wrapper"][0]]
)
def test_a_subclass_sees_only_the_call(make, clone, record):
    tensor = make()
    with record():
        tensor.seen.clear()
        result = clone(tensor)
        seen = list(tensor.seen)
    assert type(result) is type(tensor)
    assert len(seen) == 1


@pytest.mark.parametrize("base", [TorchFunctionMode, TorchDispatchMode])
@pytest.mark.parametrize("kind", ["transposed", "meta", "coo", "nested"])
def test_a_mode_sees_only_the_call(base, kind, clone, record):
    seen = []

    def forward(self, function, types, args=(), kwargs=None):
        seen.append(function)
        return function(*args, **(kwargs or {}))

    hook = "__torch_function__" if base is TorchFunctionMode else "__torch_dispatch__"
    tensor = KINDS[kind][0]()
    with record(), type("Mode", (base,), {hook: forward})():
        clone(tensor)
    assert len(seen) == 1


def test_an_uninitialized_parameter(record):
    parameter = torch.nn.UninitializedParameter()
    with record() as launches, pytest.raises(ValueError, match="uninitialized"):
        traced.relu(parameter)
    assert len(launches) == 1
