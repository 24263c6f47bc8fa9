# Integers that stand for the numbers `(x - zero_point) * scale`. There is one scale for the tensor, one for each
# position along `axis`, or, with `block_size`, one for each run of that many elements along `axis`.

quantize_linear:
  onnx: QuantizeLinear
  versions: [10, 13, 19, 21, 23, 24, 25, 28]
  inputs: {x: S, scale: S, zero_point: T}
  attributes: {axis: int = 1, block_size: "int?"}
  dtypes: {S: [float32], T: [int8, uint8, int16, uint16]}

quantize_within:
  doc: As `quantize_linear`, but it multiplies by the reciprocal of the scale, and saturates at `low` and `high`.
  inputs: {x: S, scale: S, zero_point: T}
  attributes: {low: int, high: int, axis: int = 1}
  dtypes: {S: [float32], T: [int8, uint8, int16, uint16, int32]}

dequantize_linear:
  onnx: DequantizeLinear
  versions: [10, 13, 19, 21, 23, 24, 25, 28]
  inputs: {x: T, scale: S, zero_point: "T?"}
  attributes: {axis: int = 1, block_size: "int?"}
  outputs: {output: S}
  dtypes: {T: [int4, uint4, int8, uint8, int16, uint16, int32], S: [float32]}

matmul_integer:
  doc: Each zero point is one number, or that of `b` has one for each column.
  onnx: MatMulInteger
  versions: [10]
  inputs: {a: A, b: B, a_zero_point: "A?", b_zero_point: "B?"}
  outputs: {output: int32}
  dtypes: {A: [int8, uint8], B: [int8, uint8]}

conv_integer:
  doc: Each zero point is one number.
  onnx: ConvInteger
  versions: [10]
  inputs: {x: A, w: B, x_zero_point: "A?", w_zero_point: "B?"}
  attributes: {strides: ints, pads: ints, dilations: ints, group: int = 1}
  outputs: {output: int32}
  dtypes: {A: [int8, uint8], B: [int8, uint8]}
