# Standard ONNX that the CPU kernels of ONNX Runtime compute exactly. An export with no target uses this one.

extends: onnx
options: {check_at_outputs: false, gather_sizes: false}
skip: [masks, portable, positions]
title: ONNX Runtime
steps: [simplify, {rules: fuse}, quantise, split_complex, legalise, "flow.py:mend_fine_points", tidy, onnx_sizes]
after:
  onnx_sizes: ["hiding.py:hide"]

facts:
  convolved: facts.py:convolved
  emptied_by_data: facts.py:emptied_by_data
  nearly_0: facts.py:nearly_0
  nearly_1: facts.py:nearly_1
  infinite: facts.py:infinite
  without_inverse: facts.py:without_inverse

sets:
  no_shorts: [ieee, words, bytes, uint32, uint64]

# The kernels that ONNX Runtime 1.32 has on the CPU. `tests/targets/default/test_kernels.py` shows each gap.
# Where it has only a float32 kernel, it casts float16 itself. Those nodes stay, as other providers run them.
legal:
  add sub mul div abs mod less less_or_equal greater greater_or_equal: [ieee, integer]
  equal expand tile compress: [ieee, integer, bool]
  max min clip: no_shorts
  neg: [ieee, signed]
  pow reduce_sum reduce_prod cum_sum: [ieee, words]
  floor ceil round reciprocal sqrt exp log sin cos tanh sigmoid is_nan: ieee
  is_inf: [float32, float64]
  tan sinh cosh asin acos atan asinh acosh atanh erf: single
  group_normalization: none
  where: [ieee, words, bytes, uint32]
  bit_shift: unsigned
  relu: [ieee, int8, int32]
  leaky_relu prelu elu selu hard_sigmoid hard_swish softplus softsign: single
  celu: float32
  mish col2im: {dtypes: single, since: 18}
  gelu: {dtypes: single, since: 20}
  softmax log_softmax reduce_mean reduce_l2 gemm dft batch_normalization: ieee
  reduce_log_sum_exp: {dtypes: ieee, before: 28}
  reduce_max reduce_min arg_max arg_min: [ieee, words, bytes]
  cum_prod: {dtypes: [ieee, words, uint32, uint64], since: 26}
  top_k: [ieee, signed, uint8]
  unique: [ieee, int8, int64]
  non_zero: [single, words, bool, uint8]
  pad: [no_shorts, bool]
  trilu: [ieee, words, bool]
  depth_to_space space_to_depth max_pool max_pool_with_indices: [ieee, bytes]
  matmul: [ieee, words, uint32, uint64]
  conv conv_transpose average_pool global_average_pool instance_normalization det rnn gru lstm: single
  resize: [single, bytes, int32]
  grid_sample: [{dtypes: single}, {dtypes: float64, since: 20}]
  roi_align: {dtypes: ieee, before: 22}
  max_roi_pool: {dtypes: single, before: 22}
  deform_conv: {dtypes: ieee, since: 19}
  rms_normalization: {dtypes: single, since: 23}
  attention: {dtypes: single, since: 23, before: 25}
  random_normal_like random_uniform_like: {dtypes: [float32, float64], before: 22}
