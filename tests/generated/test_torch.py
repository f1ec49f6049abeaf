"""The shipped `torch` binding stands in for PyTorch."""

import inspect

import pytest

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch", reason="needs PyTorch")

from tracebind import Kernel  # noqa: E402
from tracebind.generated import torch as traced  # noqa: E402


@pytest.mark.parametrize(
    ("ours", "theirs", "at_least"),
    [
        (traced, torch, 640),
        (traced.nn.functional, torch.nn.functional, 125),
        (traced.linalg, torch.linalg, 40),
        (traced.fft, torch.fft, 22),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_every_name_is_the_real_one_or_its_wrapper(ours, theirs, at_least):
    wrappers = 0
    for name, real in list(vars(theirs).items()):
        if name.startswith("_") or inspect.ismodule(real):
            continue
        value = getattr(ours, name)
        wrappers += isinstance(value, Kernel)
        assert (value.__wrapped__ if isinstance(value, Kernel) else value) is real
    assert wrappers >= at_least


def test_arguments_are_forwarded_as_they_were_passed():
    x = torch.arange(6.0).view(2, 3)
    assert traced.sum(x, axis=0).tolist() == [3, 5, 7]
    assert traced.max(x) == 5
    assert traced.max(x, 1).indices.tolist() == [2, 2]
    with pytest.raises(Exception) as real:
        torch.max(x, dim=None)
    with pytest.raises(real.type):
        traced.max(x, dim=None)
