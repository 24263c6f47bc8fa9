# Standard ONNX, with no workaround for any one runtime.

title: ONNX
options:
  check_at_outputs: true  # Only the outputs wait for the checks.
  spare_large_outputs: false  # They are not copied to be emptied, so only an error tells that a check has failed.
  gather_sizes: true  # A size is read by `Shape` and `Gather`, which tools look for, not by one `Shape` with bounds.
suffix: .onnx
writer: onnx
runner: onnxruntime
opsets: [17, 28]
steps: [simplify, {rules: fuse}, quantise, split_complex, legalise, tidy, {rules: portable},
  "branches.py:settle_results", onnx_sizes]

facts:
  counts: facts.py:counts

sets:
  numbers: [integer, float]
  single: [float16, float32]
  ieee: [single, float64]
  halves: [float16, bfloat16]
  signed: [int8, int16, int32, int64]
  unsigned: [uint8, uint16, uint32, uint64]
  words: [int32, int64]
  bytes: [int8, uint8]

# The type constraints of ONNX's operators. `tests/targets/default/test_kernels.py` holds them against its schemas.
legal:
  others: real
  real imag conj complex view_as_real view_as_complex identity_loss stop_gradient expm1 log1p: none
  init checked_tile variadic_sum variadic_mean variadic_max variadic_min: none
  random_normal random_uniform scaled_normal scaled_normal_like: none
  add mul max min clip abs sign less less_or_equal greater greater_or_equal arg_max arg_min: numbers
  neg relu: [float, signed]
  pow: [float, words]
  floor ceil is_nan: float
  is_inf: [{dtypes: [float32, float64]}, {dtypes: halves, since: 20}]
  bitwise_and bitwise_or bitwise_xor bitwise_not: {dtypes: integer, since: 18}
  bit_shift: [{dtypes: unsigned}, {dtypes: signed, since: 28}]
  bitcast: {dtypes: numbers, since: 26}
  round sin cos tan sinh cosh asin acos atan asinh acosh atanh: &late_bfloat16
    [{dtypes: ieee}, {dtypes: bfloat16, since: 22}]
  elu selu hard_sigmoid hard_swish softplus softsign det random_normal_like random_uniform_like: *late_bfloat16
  conv conv_transpose average_pool global_average_pool grid_sample roi_align max_roi_pool: *late_bfloat16
  instance_normalization rnn gru lstm: *late_bfloat16
  max_pool max_pool_with_indices: [{dtypes: [ieee, bytes]}, {dtypes: bfloat16, since: 22}]
  celu: [{dtypes: float32}, {dtypes: float, since: 28}]
  mish: [{dtypes: ieee, since: 18}, {dtypes: bfloat16, since: 22}]
  deform_conv: [{dtypes: ieee, since: 19}, {dtypes: bfloat16, since: 22}]
  gelu: {dtypes: float, since: 20}
  col2im: {dtypes: real, since: 18}
  group_normalization: {dtypes: float, since: 21}
  attention: {dtypes: float, since: 23}
  reduce_sum reduce_prod cum_sum matmul gemm: [float, words, uint32, uint64]
  cum_prod: {dtypes: [float, words, uint32, uint64], since: 26}
  reduce_max reduce_min: [{dtypes: [float, words, bytes, uint32, uint64]}, {dtypes: bool, since: 20}]
  top_k: [{dtypes: [ieee, integer]}, {dtypes: bfloat16, since: 24}]
  unique compress: [{dtypes: [ieee, integer, bool]}, {dtypes: bfloat16, since: 28}]
  quantize_within: none
  quantize_linear: [{dtypes: bytes}, {dtypes: [int16, uint16], since: 21}]
  dequantize_linear: [{dtypes: [bytes, int32]}, {dtypes: [int4, uint4, int16, uint16], since: 21}]
  cast: [{dtypes: real}, {dtypes: [int4, uint4], since: 21}]
  # These take float64 too, but compute their statistics in float32.
  layer_normalization: [single, bfloat16]
  rms_normalization: {dtypes: [single, bfloat16], since: 23}
