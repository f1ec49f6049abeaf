"""Loads libkernels.so. Its functions take no keywords and have no defaults."""

from ctypes import CDLL, c_float, c_int64
from pathlib import Path

import numpy as np

_library = CDLL(str(Path(__file__).with_name("libkernels.so")))
_array = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")

scale_f32 = _library.scale_f32
scale_f32.argtypes = [_array, _array, c_int64, c_float, c_float]
scale_f32.restype = None

matmul_f32 = _library.matmul_f32
matmul_f32.argtypes = [_array, _array, _array, c_int64, c_int64, c_int64]
matmul_f32.restype = None

strided_sum_f32 = _library.strided_sum_f32
strided_sum_f32.argtypes = [_array, c_int64, c_int64]
strided_sum_f32.restype = c_float
