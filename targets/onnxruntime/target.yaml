# ONNX with the fused `com.microsoft` operators of ONNX Runtime's CPU provider.

extends: default
options: {shared_cache: false}
after:
  fuse: ["caches.py:take_over_caches", "weights.py:join_weights"]
  quantise: ["nibbles.py:pack_products"]
