# yaml-language-server: $schema=spec.schema.json
module: numpy
apis:
  # These describe NumPy or change its settings, and compute nothing.
  - target: numpy.*
    exclude:
      - get_include
      - get_printoptions
      - getbufsize
      - geterr
      - geterrcall
      - info
      - printoptions
      - set_printoptions
      - setbufsize
      - seterr
      - seterrcall
      - show_config
      - show_runtime
      - test
  - {target: numpy.linalg.*, exclude: [test]}
  - {target: numpy.fft.*, exclude: [test]}

  - {target: numpy.take, ranges: {indices: [0, "a.shape[axis]"]}}
  - {target: numpy.take_along_axis, ranges: {indices: [0, "arr.shape[axis]"]}}
  - target: numpy.put_along_axis
    writes: [arr]
    ranges: {indices: [0, "arr.shape[axis]"]}
  - {target: numpy.put, writes: [a], ranges: {ind: [0, "a.numel()"]}}
  - {target: numpy.delete, ranges: {obj: [0, "arr.shape[axis]"]}}
  - {target: numpy.copyto, writes: [dst]}
  - {target: numpy.fill_diagonal, writes: [a]}
  - {target: numpy.place, writes: [arr]}
  - {target: numpy.putmask, writes: [a]}
