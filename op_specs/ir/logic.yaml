# Comparisons, and operators on bools and bits.

equal:
  onnx: Equal
  versions: [1, 7, 11, 13, 19]
  inputs: {a: T, b: T}
  outputs: {output: bool}
  dtypes: {T: [any]}
  shape: broadcast
  traits: [elementwise, total]

less:
  onnx: Less
  versions: [1, 7, 9, 13]
  inputs: {a: T, b: T}
  outputs: {output: bool}
  dtypes: {T: [bool, integer, float]}
  shape: broadcast
  traits: [elementwise, total]

less_or_equal:
  onnx: LessOrEqual
  versions: [12, 16]
  inputs: {a: T, b: T}
  outputs: {output: bool}
  dtypes: {T: [bool, integer, float]}
  shape: broadcast
  traits: [elementwise, total]

greater:
  onnx: Greater
  versions: [1, 7, 9, 13]
  inputs: {a: T, b: T}
  outputs: {output: bool}
  dtypes: {T: [bool, integer, float]}
  shape: broadcast
  traits: [elementwise, total]

greater_or_equal:
  onnx: GreaterOrEqual
  versions: [12, 16]
  inputs: {a: T, b: T}
  outputs: {output: bool}
  dtypes: {T: [bool, integer, float]}
  shape: broadcast
  traits: [elementwise, total]

is_nan:
  onnx: IsNaN
  versions: [9, 13, 20]
  inputs: {x: T}
  outputs: {output: bool}
  dtypes: {T: [any]}
  shape: same
  traits: [elementwise, total]

is_inf:
  onnx: IsInf
  versions: [10, 20]
  inputs: {x: T}
  attributes: {detect_negative: bool = true, detect_positive: bool = true}
  outputs: {output: bool}
  dtypes: {T: [bool, integer, float]}
  shape: same
  traits: [elementwise, total]

logical_and:
  onnx: And
  versions: [1, 7]
  inputs: {a: T, b: T}
  dtypes: {T: [bool]}
  shape: broadcast
  traits: [elementwise, total]

logical_or:
  onnx: Or
  versions: [1, 7]
  inputs: {a: T, b: T}
  dtypes: {T: [bool]}
  shape: broadcast
  traits: [elementwise, total]

logical_xor:
  onnx: Xor
  versions: [1, 7]
  inputs: {a: T, b: T}
  dtypes: {T: [bool]}
  shape: broadcast
  traits: [elementwise]

logical_not:
  onnx: Not
  versions: [1]
  inputs: {x: T}
  dtypes: {T: [bool]}
  shape: same
  traits: [elementwise, total]

where:
  onnx: Where
  versions: [9, 16]
  inputs: {condition: bool, a: T, b: T}
  dtypes: {T: [any]}
  shape: broadcast
  traits: [elementwise, total, selects]

bitwise_and:
  onnx: BitwiseAnd
  versions: [18]
  inputs: {a: T, b: T}
  dtypes: {T: [bool, integer]}
  shape: broadcast
  traits: [elementwise]

bitwise_or:
  onnx: BitwiseOr
  versions: [18]
  inputs: {a: T, b: T}
  dtypes: {T: [bool, integer]}
  shape: broadcast
  traits: [elementwise]

bitwise_xor:
  onnx: BitwiseXor
  versions: [18]
  inputs: {a: T, b: T}
  dtypes: {T: [bool, integer]}
  shape: broadcast
  traits: [elementwise]

bitwise_not:
  onnx: BitwiseNot
  versions: [18]
  inputs: {x: T}
  dtypes: {T: [bool, integer]}
  shape: same
  traits: [elementwise]

bit_shift:
  doc: LEFT or RIGHT, which keeps the sign. A count outside the dtype's width shifts all bits out.
  onnx: BitShift
  versions: [11, 28]
  inputs: {a: T, b: T}
  attributes: {direction: string}
  dtypes: {T: [integer]}
  traits: [elementwise]
