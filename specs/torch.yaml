# A stand-in for `import torch`. What is excluded is still there, untraced.
module: torch
apis:
  - target: torch.*
    exclude:
      # They read or change PyTorch's own state, and launch nothing.
      - torch.*autocast*
      - torch.*determin*
      - torch.get_*
      - torch.set_*
      - torch.is_*_enabled
      - torch.init_num_threads
      # They describe, transform or compile code.
      - torch.classproperty
      - torch.compile
      - torch.import_ir_module*
      - torch.is_storage
      - torch.is_tensor
      - torch.merge_type_from_type_comment
      - torch.parse_*
      - torch.sym_*
      - torch.typename
      - torch.unify_type_list
      - torch.vmap
      # Parts of PyTorch's start-up.
      - torch.compiled_with_cxx11_abi
      - torch.prepare_multiprocessing_environment
      - torch.profiler_allow_cudagraph_cupti_lazy_reinit_cuda12
  - target: torch.nn.functional.*
    exclude:
      # The module imports these for its own use.
      - torch.nn.functional.assert_int_or_pair
      - torch.nn.functional.boolean_dispatch
      - torch.nn.functional.*_torch_function*
  - torch.linalg.*
  - torch.fft.*

  # Valid values of index tensors, for replay.
  - target: torch.embedding
    ranges: {indices: [0, "weight.shape[0]"]}
  - target: torch.gather
    ranges: {index: [0, "input.shape[dim]"]}
  - target: torch.scatter*
    ranges: {index: [0, "input.shape[dim]"]}
  - target: torch.index_select
    ranges: {index: [0, "input.shape[dim]"]}
  - target: torch.index_add
    ranges: {index: [0, "input.shape[dim]"]}
  - target: torch.index_copy
    ranges: {index: [0, "input.shape[dim]"]}
  - target: torch.index_fill
    ranges: {index: [0, "input.shape[dim]"]}
  - target: torch.take
    ranges: {index: [0, "input.numel()"]}
  - target: torch.nn.functional.embedding*
    ranges: {input: [0, "weight.shape[0]"]}
  - target: torch.nn.functional.cross_entropy
    ranges: {target: [0, "input.shape[1]"]}
  - target: torch.nn.functional.nll_loss
    ranges: {target: [0, "input.shape[1]"]}
  - target: torch.nn.functional.multi_margin_loss
    ranges: {target: [0, "input.shape[-1]"]}
