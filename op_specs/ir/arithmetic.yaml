# Elementwise arithmetic. Integers wrap.

add:
  doc: On bools, it is `or`.
  onnx: Add
  versions: [1, 6, 7, 13, 14]
  inputs: {a: T, b: T}
  dtypes: {T: [any]}
  shape: broadcast
  traits: [elementwise, total]

sub:
  onnx: Sub
  versions: [1, 6, 7, 13, 14]
  inputs: {a: T, b: T}
  dtypes: {T: [integer, float, complex]}
  shape: broadcast
  traits: [elementwise, total]

mul:
  doc: On bools, it is `and`.
  onnx: Mul
  versions: [1, 6, 7, 13, 14]
  inputs: {a: T, b: T}
  dtypes: {T: [any]}
  shape: broadcast
  traits: [elementwise, total, steep]

div:
  doc: Integers truncate.
  onnx: Div
  versions: [1, 6, 7, 13, 14]
  inputs: {a: T, b: T}
  dtypes: {T: [integer, float, complex]}
  shape: broadcast
  traits: [elementwise, steep]

pow:
  doc: An integer to a negative power truncates.
  onnx: Pow
  versions: [1, 7, 12, 13, 15]
  inputs: {a: T, b: T}
  dtypes: {T: [integer, float, complex]}
  shape: broadcast
  traits: [elementwise, steep]

mod:
  doc: The sign is that of `b`, or with `fmod` that of `a`.
  onnx: Mod
  versions: [10, 13, 28]
  inputs: {a: T, b: T}
  attributes: {fmod: bool = false}
  dtypes: {T: [integer, float]}
  shape: broadcast
  traits: [elementwise, steep]

max:
  doc: NaN wins.
  onnx: Max
  versions: [1, 6, 8, 12, 13]
  inputs: {a: T, b: T}
  dtypes: {T: [bool, integer, float]}
  shape: broadcast
  traits: [elementwise, total, selects]

min:
  doc: NaN wins.
  onnx: Min
  versions: [1, 6, 8, 12, 13]
  inputs: {a: T, b: T}
  dtypes: {T: [bool, integer, float]}
  shape: broadcast
  traits: [elementwise, total, selects]

clip:
  doc: "`min(max(x, low), high)`, for 0-d bounds that are not NaN."
  onnx: Clip
  versions: [1, 6, 11, 12, 13]
  inputs: {x: T, low: "T?", high: "T?"}
  dtypes: {T: [bool, integer, float]}
  traits: [batches_first, selects]

neg:
  onnx: Neg
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [integer, float, complex]}
  shape: same
  traits: [elementwise, total]

abs:
  onnx: Abs
  versions: [1, 6, 13]
  inputs: {x: T}
  outputs: {output: real(T)}
  dtypes: {T: [any]}
  shape: same
  traits: [elementwise, total, steep]

sign:
  doc: NaN stays NaN.
  onnx: Sign
  versions: [9, 13]
  inputs: {x: T}
  dtypes: {T: [bool, integer, float]}
  shape: same
  traits: [elementwise, total]

floor:
  onnx: Floor
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [bool, integer, float]}
  shape: same
  traits: [elementwise, total]

ceil:
  onnx: Ceil
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [bool, integer, float]}
  shape: same
  traits: [elementwise, total]

round:
  doc: Halves go to even.
  onnx: Round
  versions: [11, 22]
  inputs: {x: T}
  dtypes: {T: [bool, integer, float]}
  shape: same
  traits: [elementwise, total]
