# ONNX with the fused `com.microsoft` operators of ONNX Runtime's CPU provider.

extends: default
options:
  shared_cache: false
  block_size: 64  # MatMulNBits takes a sixth less time than with 32.
cache_option: shared_cache
rounds_inputs: [ort_matmul_nbits]  # At `accuracy_level` 4, which the rules always ask for.
after:
  fuse: [{rewire: "caches.py:take_over_caches"}, {rewire: "caches.py:share_caches"}]
