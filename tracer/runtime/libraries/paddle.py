"""Paddle's tensors and constants."""

from __future__ import annotations

import ctypes
from functools import cache
from importlib import import_module
from typing import Any

from .. import _core, descriptions
from ..descriptions import Reading, Remembered, Rule

paddle: Any = import_module("paddle")
_native = paddle.base.core
_PLAIN_TYPES = (paddle.Tensor, paddle.base.framework.EagerParamBase)
_VAR_TYPES = {
    "FP16": "float16",
    "FP32": "float32",
    "FP64": "float64",
    "BF16": "bfloat16",
}


def classify(cls: type) -> Rule | None:
    if _is_plain_type(cls) and _exchange_table():
        return Rule(Reading.PADDLE, _tensor, _kind, _exchange_table())
    if issubclass(cls, paddle.Tensor):
        return Rule(Reading.DESCRIBED, _tensor, descriptions.no_kind)
    if cls is _native.DataType:
        return Rule(Reading.DESCRIBED, _dtypes.__getitem__)
    if cls is _native.VarDesc.VarType:
        return Rule(Reading.DESCRIBED, _var_types.__getitem__)
    if issubclass(cls, _native.Place):
        return Rule(Reading.DESCRIBED, _place)
    if any(
        base is paddle.pir.Value or base is paddle.static.Variable
        for base in cls.__mro__
    ):
        return Rule(Reading.SYMBOLIC)
    return None


def address(tensor: Any) -> tuple[int, int] | None:
    if not issubclass(type(tensor), paddle.Tensor) or not _has_memory(tensor):
        return None
    size = tensor.element_size()
    steps = [step * size for step in tensor.strides]
    return descriptions.extent(tensor.data_ptr(), tensor.shape, steps, size)


def _is_plain_type(cls: type) -> bool:
    return any(cls is plain for plain in _PLAIN_TYPES)


def _has_memory(tensor: Any) -> bool:
    return bool(tensor.is_dense() and tensor._is_initialized())


@cache
def _exchange_table() -> int:
    """The address of the DLPack C exchange table, or 0 if it is not version 1."""
    capsule = getattr(paddle.Tensor, "__dlpack_c_exchange_api__", None)
    if type(capsule).__name__ != "PyCapsule":
        return 0
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    table: int = pointer(capsule, b"dlpack_exchange_api")
    words = (ctypes.c_uint64 * 6).from_address(table)
    return table if words[0] & 0xFFFFFFFF == 1 and words[5] else 0


def _dtype_name(dtype: Any) -> str:
    return _VAR_TYPES.get(dtype.name) or str(dtype.name).lower().replace(
        "fp8", "float8"
    )


def _place_name(place: Any) -> str:
    return str(place).removeprefix("Place(").removesuffix(")")


# Apart, because a DataType and a VarType compare by their numbers.
_dtypes = Remembered(lambda d: descriptions.named("dtype", "paddle", _dtype_name(d)))
_var_types = Remembered(
    lambda d: descriptions.named("dtype", "paddle.VarType", _dtype_name(d))
)


def _place(place: Any) -> bytes:
    return descriptions.named("device", "paddle", _place_name(place))


def _facts(tensor: Any) -> dict[str, Any]:
    dtype, device = _dtype_name(tensor.dtype), _place_name(tensor.place)
    return {"library": "paddle", "dtype": dtype, "device": device}


def _kind(tensor: Any) -> int:
    return descriptions.kind(_facts(tensor))


def _tensor(tensor: Any) -> bytes:
    facts = _facts(tensor) | {"shape": [None if n < 0 else n for n in tensor.shape]}
    if _has_memory(tensor):
        facts["strides"] = tensor.strides
    for layout in ("sparse_coo", "sparse_csr", "selected_rows"):
        if getattr(tensor, f"is_{layout}")():
            facts["layout"] = layout
    if not tensor.stop_gradient:
        facts["requires_grad"] = True
    if not _is_plain_type(type(tensor)):
        facts["subclass"] = _core.type_name(type(tensor))
    return descriptions.tensor(facts)
