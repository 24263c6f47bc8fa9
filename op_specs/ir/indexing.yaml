# Operators that move data by index. A negative index counts from the end.

gather:
  onnx: Gather
  versions: [1, 11, 13]
  inputs: {x: T, indices: I}
  attributes: {axis: int = 0}
  dtypes: {T: [any], I: [int32, int64]}
  traits: [batches_first]

gather_elements:
  onnx: GatherElements
  versions: [11, 13]
  inputs: {x: T, indices: I}
  attributes: {axis: int = 0}
  dtypes: {T: [any], I: [int32, int64]}
  traits: [batches_all]

gather_nd:
  onnx: GatherND
  versions: [11, 12, 13, 29]
  inputs: {x: T, indices: int64}
  attributes: {batch_dims: int = 0}
  dtypes: {T: [any]}

scatter_elements:
  doc: The reductions are none, add, mul, max and min.
  onnx: ScatterElements
  versions: [11, 13, 16, 18, 29]
  inputs: {x: T, indices: I, updates: T}
  attributes: {axis: int = 0, reduction: string = none}
  dtypes: {T: [any], I: [int32, int64]}
  traits: [batches_all]

scatter_nd:
  doc: The reductions are none, add, mul, max and min.
  onnx: ScatterND
  versions: [11, 13, 16, 18, 29]
  inputs: {x: T, indices: int64, updates: T}
  attributes: {reduction: string = none}
  dtypes: {T: [any]}

non_zero:
  doc: One row for each axis of `x`, which has at least one.
  onnx: NonZero
  versions: [9, 13]
  inputs: {x: T}
  outputs: {output: int64}
  dtypes: {T: [any]}

compress:
  onnx: Compress
  versions: [9, 11, 28]
  inputs: {x: T, condition: bool}
  attributes: {axis: "int?"}
  dtypes: {T: [any]}
