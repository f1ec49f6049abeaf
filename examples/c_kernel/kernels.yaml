module: traced_kernels
types:
  Array: numpy.typing.NDArray[numpy.float32]
event_types:
  Reduction: 100
apis:
  - name: scale
    target: c_kernels.scale_f32
    signature: "(x: Array, out: Array, count: int, factor: float = 1.0, *, bias: float = 0.0) -> None"
    pass: positional
    writes: [out]
    doc: Set the first `count` items of `out` to `x * factor + bias`.
  - name: matmul
    target: c_kernels.matmul_f32
    signature: "(a: Array, b: Array, out: Array, *, m: int, k: int, n: int) -> None"
    pass: positional
    writes: [out]
    doc: Set `out[m,n]` to `a[m,k] @ b[k,n]`.
  - name: strided_sum
    target: c_kernels.strided_sum_f32
    signature: "(x: Array, count: int, stride: int = 1) -> float"
    pass: positional
    event: Reduction
    doc: Add up `count` items of `x` that are `stride` apart.
