# Rebuild traced_filters with: tracebind generate filters.yaml --out .
module: traced_filters
device: opencl
types:
  Array: numpy.typing.NDArray[numpy.float32]
  Buffer: pyopencl.Buffer
  Event: pyopencl.Event
  Queue: pyopencl.CommandQueue

apis:
  - name: upload
    target: cl_kernels.upload
    signature: "(queue: Queue, host: Array, x: Buffer) -> Event"
    writes: [x]
  - name: smooth
    target: cl_kernels.smooth
    signature: "(queue: Queue, x: Buffer, y: Buffer, radius: int = 16) -> Event"
    writes: [y]
  - name: scale
    target: cl_kernels.scale
    signature: "(queue: Queue, x: Buffer, factor: float) -> Event"
    writes: [x]
  - name: download
    target: cl_kernels.download
    signature: "(queue: Queue, x: Buffer, host: Array) -> Event"
    writes: [host]

programs:
  - name: load
    inputs: {signal: Array, x: Buffer}
    instructions:
      - call: upload
        args: [$stream, signal, x]
        stream: copy
        force_record_event: true
        event_to_record: loaded

  - name: process
    inputs: {x: Buffer, y: Buffer, gain: float, result: Array}
    instructions:
      - {call: smooth, args: [$stream, x, y], stream: compute, events_to_wait: [loaded]}
      - {call: scale, args: [$stream, y, gain], stream: compute}
      # The generator adds this instruction's wait for `scale`.
      - {call: download, args: [$stream, y, result], stream: copy}
    outputs: [result]
