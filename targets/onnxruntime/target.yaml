# ONNX with the fused `com.microsoft` operators of ONNX Runtime's CPU provider.

extends: default
options:
  shared_cache: false
  block_size: 64  # MatMulNBits takes a sixth less time than with 32.
after:
  fuse: [{rewire: "caches.py:take_over_caches"}, {rewire: "caches.py:share_caches"}]
