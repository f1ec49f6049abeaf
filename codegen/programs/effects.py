"""What NumPy, PyTorch and Paddle calls do to their arguments, by their conventions.

Generation imports no library, so these go by name.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..model import op_name
from .model import Instruction, Name, names_in

_LIBRARIES = ("numpy", "torch", "paddle")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WRITE_FIRST = _words(
    "copyto put put_along_axis putmask place fill_diagonal at shuffle"
)
_NUMPY_METHODS_IN_PLACE = _words("fill sort partition put resize")
_OPERATORS_IN_PLACE = _words(
    """setitem delitem iadd iconcat isub imul itruediv ifloordiv imod ipow imatmul iand
    ior ixor ilshift irshift"""
)
# A ufunc takes its `out` by position too, after this many inputs.
_UFUNC_INPUTS = (
    dict.fromkeys(
        _words(
            """abs absolute acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin
        asinh atan atanh bitwise_count bitwise_invert bitwise_not cbrt ceil conj
        conjugate cos cosh deg2rad degrees exp exp2 expm1 fabs floor frexp invert
        isfinite isinf isnan isnat log log10 log1p log2 logical_not modf negative
        positive rad2deg radians reciprocal rint sign signbit sin sinh spacing sqrt
        square tan tanh trunc"""
        ),
        1,
    )
    | dict.fromkeys(
        _words("""add arctan2 atan2 bitwise_and bitwise_left_shift bitwise_or
        bitwise_right_shift bitwise_xor copysign divide divmod dot equal float_power
        floor_divide fmax fmin fmod gcd greater greater_equal heaviside hypot lcm ldexp
        left_shift less less_equal logaddexp logaddexp2 logical_and logical_or
        logical_xor matmul matvec maximum minimum mod multiply nextafter not_equal
        outer pow power remainder right_shift subtract true_divide vecdot vecmat"""),
        2,
    )
)
# These may return their first argument, or a view of it.
_VIEWS = _words(
    """alias array_split as_strided as_tensor asanyarray asarray ascontiguousarray
    asfortranarray atleast_1d atleast_2d atleast_3d broadcast_to chunk contiguous detach
    diag diagonal dsplit expand expand_as expand_dims flatten flip fliplr flipud
    from_numpy hsplit imag matrix_transpose moveaxis movedim narrow permute permute_dims
    ravel real reshape reshape_as rollaxis rot90 select slice sliding_window_view split
    squeeze swapaxes t tensor_split to transpose unbind unflatten unfold unsqueeze
    unstack view view_as view_as_complex view_as_real vsplit __getitem__ cpu cuda float
    double half bfloat16 long int numpy type_as"""
)


def written(instruction: Instruction, target: str) -> Iterator[Name]:
    library, name = target.partition(".")[0], op_name(target)
    args, kwargs = instruction.args, dict(instruction.kwargs)
    if "out" in kwargs:
        yield from names_in(kwargs["out"])
    if library == "operator" or (name.startswith("__") and name.endswith("__")):
        if name.strip("_") in _OPERATORS_IN_PLACE:
            yield from names_in(*args[:1])
    elif target.startswith(("numpy.random.Generator.", "numpy.random.RandomState.")):
        # Each draw changes the generator.
        yield from names_in(*args[: 2 if name == "shuffle" else 1])
    elif library in _LIBRARIES:
        if (
            name in _WRITE_FIRST
            or (name.endswith("_") and library != "numpy")
            or (target.startswith("numpy.ndarray.") and name in _NUMPY_METHODS_IN_PLACE)
            or getattr(kwargs.get("inplace"), "value", False) is True
        ):
            yield from names_in(*args[:1])
        elif target == f"numpy.{name}" and name in _UFUNC_INPUTS:
            yield from names_in(*args[_UFUNC_INPUTS[name] :])


def viewed(instruction: Instruction, target: str) -> Iterator[Name]:
    library, name = target.partition(".")[0], op_name(target)
    copy = getattr(dict(instruction.kwargs).get("copy"), "value", True)
    shares = library in _LIBRARIES and (name in _VIEWS or not copy)
    if shares or target in ("operator.getitem", "builtins.getattr"):
        yield from names_in(*instruction.args[:1])
