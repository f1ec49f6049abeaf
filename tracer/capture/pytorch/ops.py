"""Makes the callable that launches and records one dispatched op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload

from ...generated.events import TracerEventType
from ...runtime._core import Kernel

Launch = Callable[..., Any]

_COLLECTIVES = frozenset(
    ("c10d", "c10d_functional", "_c10d_functional", "_c10d_functional_autograd")
)
_AUTOCAST = tuple(
    key for name, key in DispatchKey.__members__.items() if name.startswith("Autocast")
)
_C: Any = torch._C
_set_excluded = _C._dispatch_tls_set_dispatch_key_excluded
_CONJUGATE, _NEGATIVE = DispatchKey.Conjugate, DispatchKey.Negative


def target_of(op: Any) -> str:
    """As in the shipped aten binding: `torch.ops.aten.relu.default`."""
    return f"torch.ops.{op.namespace}.{op.__name__}"


def recorded(op: Any) -> Launch:
    """`op` behind a Kernel."""
    if not isinstance(op, OpOverload):
        return Kernel(target_of(op), TracerEventType.Operator, function=op)
    schema = op._schema
    name = schema.name.partition("::")[2]
    kernel = Kernel(
        target_of(op),
        (
            TracerEventType.Communication
            if op.namespace in _COLLECTIVES
            else TracerEventType.Operator
        ),
        name=f"{name}_{schema.overload_name}" if schema.overload_name else name,
        writes=tuple(
            argument.name if argument.kwarg_only else str(position)
            for position, argument in enumerate(schema.arguments)
            if argument.is_write
        ),
        # A plain overload's `__call__` only forwards, at the price of a Python frame.
        function=op._op if type(op) is OpOverload else op,
    )
    return transparent(op, kernel)


def transparent(op: Any, call: Launch) -> Launch:
    """Make the ops that `op` calls in its turn behave as they do with no mode.

    The dispatcher switches off every key above Python's while a mode runs. Left so,
    `linalg.pinv` ignores its own conjugations, and the inside of a custom op escapes
    autocast. The dispatcher switches the keys back when the mode returns.
    """
    if not isinstance(op, OpOverload):
        return call
    if op.namespace != "aten" or _C._dispatch_has_kernel_for_dispatch_key(
        op.name(), DispatchKey.CompositeImplicitAutograd
    ):
        return _with_autocast(_with_lazy_views(call))
    if op.is_view or torch.Tag.pointwise in op.tags:
        return call
    return _with_lazy_views(call)


def _with_lazy_views(call: Launch) -> Launch:
    def launch(*args: Any, **kwargs: Any) -> Any:
        _set_excluded(_CONJUGATE, False)
        _set_excluded(_NEGATIVE, False)
        return call(*args, **kwargs)

    return launch


def _with_autocast(call: Launch) -> Launch:
    def launch(*args: Any, **kwargs: Any) -> Any:
        with _C._RestorePythonTLSSnapshot():
            casting = _C._is_any_autocast_enabled()
            excluded = _C._dispatch_tls_local_exclude_set() if casting else None
        if excluded is not None:
            for key in _AUTOCAST:
                _set_excluded(key, excluded.has(key))
        return call(*args, **kwargs)

    return launch
