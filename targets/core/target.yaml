# The base of every target: the core is legal, and the specs here rewrite every other operator into it.

options: {assume_finite: false}
steps: [simplify, {rules: fuse}, split_complex, legalise, drop_identities]

sets:
  real: [bool, integer, float]

legal:
  add sub mul div mod pow max min abs floor: real
  sqrt exp log sin cos tanh atan: float
  equal less where: real
  bitwise_and bitwise_or bitwise_xor bit_shift: real
  identity cast bitcast reshape transpose expand concat slice range: real
  gather gather_nd scatter_nd non_zero: real
  reduce_sum reduce_max top_k matmul: real
  random_uniform: float
