"""Ops that are registered in a `torch.ops` namespace."""

import json
import textwrap

import pytest

from tracebind.codegen.importers import import_ops
from tracebind.codegen.importers.torch_ops import registered

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch", reason="needs PyTorch")

CUSTOM_OPS = """
import torch

@torch.library.custom_op("shop::scale", mutates_args=())
def scale(x: torch.Tensor, by: float = 2.0, *, to: torch.dtype = torch.float64) -> torch.Tensor:
    return (x * by).to(to)

@torch.library.custom_op("shop::fill", mutates_args=("out",))
def fill(out: torch.Tensor, values: list[int], note: str = "a, b)") -> None:
    out.copy_(torch.tensor(values) + len(note))
"""


def test_custom_ops_are_generated_and_run(tmp_path, cli, python):
    (tmp_path / "shop_ops.py").write_text(CUSTOM_OPS)
    (tmp_path / "shop.yaml").write_text(textwrap.dedent("""
        module: traced_shop
        imports:
          - {format: torch_ops, namespace: shop, modules: [shop_ops]}
    """))
    cli("generate", "shop.yaml", "--out", ".")
    python("""
        import shop_ops, torch, traced_shop, tracebind
        with tracebind.Profiler("out"):
            y = traced_shop.scale(torch.ones(2))
            assert (y.tolist(), y.dtype) == ([2, 2], torch.float64)
            traced_shop.fill(y, values=[1, 2])
            assert y.tolist() == [6, 7]
    """)
    calls = [json.loads(line) for line in cli("calls", "out").stdout.splitlines()]
    assert [call["api"] for call in calls] == [
        "torch.ops.shop.scale.default",
        "torch.ops.shop.fill.default",
    ]
    assert calls[1]["args"][1:] == [[1, 2], "a, b)"]


def test_mutated_arguments_and_overloads():
    library = torch.library.Library("tracebind_importers", "DEF")
    library.define('mix(Tensor(a!) x, Tensor(b!)[] ys, Device d="cpu:0") -> ()')
    library.define("mix.pure(Tensor x, SymInt[2] n=3) -> (Tensor, Tensor)")
    (mix, pure), skipped = import_ops("torch_ops", namespace="tracebind_importers")
    assert (mix.name, mix.writes, skipped) == ("mix", ("x", "ys"), [])
    assert mix.parameters[2].default == '"cpu:0"'
    assert (pure.name, pure.parameters[1].default) == ("mix_pure", "(3, 3)")


def test_all_that_is_registered_is_imported_or_has_a_reason():
    for namespace in ("prim", "prims", "quantized", "c10d", "static_runtime"):
        ops, skipped = import_ops("torch_ops", namespace=namespace)
        assert len(ops) + len(skipped) == len(set(registered()[namespace]))
        assert not [op for op in skipped if op.reason.startswith("expected")]


def test_an_unknown_namespace_names_the_remedy():
    with pytest.raises(ValueError, match='did you mean "quantized"'):
        import_ops("torch_ops", namespace="quantised")
    with pytest.raises(ValueError, match='under "modules"'):
        import_ops("torch_ops", namespace="zzzz")
