"""Says which APIs of a spec are left out unless the user allows them."""

from __future__ import annotations

import re
import sys

from ..configs.constructors import library_of
from .catalog import Known

_FILES = "it touches files or loads code"
_STATE = "it changes the state of the process"
_MEMORY = "it reaches memory without checking bounds"

# Of the standard library, only these do nothing but compute.
_PURE_MODULES = {"math", "cmath", "statistics", "itertools", "bisect", "heapq"}
_FILE_NAMES = re.compile(
    r"(load|save|dump)(s|z|txt|_.*)?|(gen)?from_?(txt|file|regex)|to_?file|open|memmap"
    r"|(read|write)(_file)?|exec|eval|system|popen|import_.*|compile"
)
_FILE_PARAMETERS = re.compile(
    r"(.*_)?(file|filename|fname|filepath|dir|dirname|directory|folder|url|uri)"
    r"|(.*_)?(?<!contract_)path|cmd|command|shell"
)
# Words that would catch a user's own kernels, so they hold in these libraries alone.
_LIBRARY_FILE_WORDS = re.compile(
    r"(^|[._])(load|save|file|import|jit|hub|compile|export|script|onnx|profiler|distributed"
    r"|utils|testing|test|info|source|lookfor|show|print|ctypeslib|f2py|run_program"
    r"|py_func|pyfunc|custom_op|summary|flops|breakpoint|bmat|decode_jpeg)([._]|$)"
)
_LIBRARY_STATE = re.compile(
    r"set_(?!diff|value|grad_fn|source|data).+|set(err|errcall|bufsize)|(manual_)?seed"
    r"|(enable|disable|use|init|clear|register|fork|reset)_.*|.*_(in|de)crement_nesting"
    r"|(de)?init|c_.*|(all_reduce|all_gather|all_to_all|barrier|reduce_scatter|p_send|p_recv).*"
)
_LIBRARY_MEMORY = re.compile(r"unsafe_(index|masked_index).*|from_blob|.*data_ptr.*")


def hazard(known: Known) -> str | None:
    """Why calling the API with a stranger's arguments could do harm, if it could."""
    root = known.target.partition(".")[0]
    if root in sys.stdlib_module_names and root not in _PURE_MODULES:
        return _FILES
    parameters = (name for each in known.api.signatures for name in each.names)
    if _FILE_NAMES.fullmatch(known.operation) or any(
        map(_FILE_PARAMETERS.fullmatch, parameters)
    ):
        return _FILES
    if library_of(known.target):
        if _LIBRARY_FILE_WORDS.search(known.target):
            return _FILES
        if _LIBRARY_STATE.fullmatch(known.operation):
            return _STATE
        if (
            _LIBRARY_MEMORY.fullmatch(known.operation)
            or "stride_tricks" in known.target
        ):
            return _MEMORY
    return None
