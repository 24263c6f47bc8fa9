# The operators of `popgen.ir.ops` that are ours, with stricter checks than ONNX's.

init:
  doc: A tensor that is no variable. With `undef`, its elements may be anything.
  versions: [1]
  attributes: {shape: sizes, dtype: dtype, init_type: string = zero}
  outputs: {output: dtype}

checked_tile:
  doc: "`tile`, where `repeats` is a constant tensor of counts that are at least 1."
  versions: [1, 6, 13]
  inputs: {x: T, repeats: R}
  dtypes: {T: [bool, integer, float], R: [any]}

variadic_sum:
  doc: Version 6 demands equal shapes; later ones broadcast.
  versions: [6, 8, 13]
  inputs: {xs: "T[]"}
  attributes: {version: int = 13}
  dtypes: {T: [integer, float]}

variadic_mean:
  doc: Version 6 demands equal shapes; later ones broadcast.
  versions: [6, 8, 13]
  inputs: {xs: "T[]"}
  attributes: {version: int = 13}
  dtypes: {T: [float]}

variadic_max:
  doc: Version 6 demands equal shapes; later ones broadcast.
  versions: [6, 8, 12, 13]
  inputs: {xs: "T[]"}
  attributes: {version: int = 13}
  dtypes: {T: [integer, float]}

variadic_min:
  doc: Version 6 demands equal shapes; later ones broadcast.
  versions: [6, 8, 12, 13]
  inputs: {xs: "T[]"}
  attributes: {version: int = 13}
  dtypes: {T: [integer, float]}

scaled_normal:
  doc: Normal random numbers, in float16 or float32.
  versions: [1]
  attributes: {shape: sizes, dtype: dtype, mean: float = 0.0, scale: float = 1.0}
  outputs: {output: dtype}
  random: true

scaled_normal_like:
  doc: "`scaled_normal` on the sizes of `x`, which always replaces it."
  versions: [1]
  inputs: {x: T}
  attributes: {dtype: dtype, mean: float = 0.0, scale: float = 1.0}
  outputs: {output: dtype}
  dtypes: {T: [any]}
  shape: same
  random: true
