# The base of every target: the core is legal, and the specs here rewrite every other operator into it.

options: {assume_finite: false, assume_sizes: false, block_size: 32}
steps: [simplify, {rules: fuse}, quantise, split_complex, legalise, drop_identities]

sets:
  real: [bool, integer, float]
  full: [float32, float64]
  computed: [bool, integer, full]

# Arithmetic on 16-bit floats is done in float32. `identity` is dropped before a writer sees it.
legal:
  add sub mul div mod max min abs equal less: computed
  pow floor sqrt exp log sin cos tanh atan: full
  bitwise_and bitwise_or bitwise_xor bit_shift: [bool, integer]
  reduce_sum reduce_max top_k matmul scatter_nd non_zero: computed
  identity cast bitcast where reshape transpose expand concat slice gather gather_nd: real
  range: int64
  random_uniform: full
