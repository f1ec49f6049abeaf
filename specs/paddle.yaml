# A stand-in for `import paddle`. What is excluded is still there, untraced.
module: paddle
apis:
  - target: paddle.*
    exclude:
      # They read or change Paddle's own state, and launch nothing.
      - paddle.disable_*
      - paddle.enable_*
      - paddle.get_*
      - paddle.set_*
      - paddle.in_dynamic_mode
      - paddle.is_*_enabled
      - paddle.is_compiled_with_*
      - paddle.is_tensor
      # Decorators and guards.
      - paddle.no_grad
      - paddle.use_compat_guard
      # Parts of Paddle's start-up.
      - paddle.monkey_patch_*
      - paddle.new_init
      - paddle.original_init
      # It is a subpackage as well as a function.
      - paddle.tensor
  - paddle.nn.functional.*
  - paddle.linalg.*

  # Valid values of index tensors, for replay.
  - target: paddle.gather
    ranges: {index: [0, "x.shape[axis]"]}
  - target: paddle.index_select
    ranges: {index: [0, "x.shape[axis]"]}
  - target: paddle.index_sample
    ranges: {index: [0, "x.shape[1]"]}
  - target: paddle.take
    ranges: {index: [0, "x.numel()"]}
  - target: paddle.take_along_axis
    ranges: {indices: [0, "arr.shape[axis]"]}
  - target: paddle.put_along_axis
    ranges: {indices: [0, "arr.shape[axis]"]}
  - target: paddle.nn.functional.embedding
    ranges: {x: [0, "weight.shape[0]"]}
  - target: paddle.nn.functional.one_hot
    ranges: {x: [0, num_classes]}
  - target: paddle.nn.functional.cross_entropy
    ranges: {label: [0, "input.shape[axis]"]}
  - target: paddle.nn.functional.softmax_with_cross_entropy
    ranges: {label: [0, "logits.shape[axis]"]}
  - target: paddle.nn.functional.nll_loss
    ranges: {label: [0, "input.shape[1]"]}
