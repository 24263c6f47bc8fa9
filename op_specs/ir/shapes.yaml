# Operators that move data by position alone.

identity:
  onnx: Identity
  versions: [1, 13, 14, 16, 19, 21, 23, 24, 25]
  inputs: {x: T}
  dtypes: {T: [any]}
  shape: same

cast:
  doc: Floats truncate to integers, and a complex number loses its imaginary part, except to bool.
  onnx: Cast
  versions: [1, 6, 9, 13, 19, 21, 23, 24, 25, 28]
  inputs: {x: T}
  attributes: {to: dtype}
  outputs: {output: to}
  dtypes: {T: [any, int4, uint4]}
  shape: same
  traits: [elementwise, total]

bitcast:
  doc: The same bits, read as another dtype of the same width.
  onnx: BitCast
  versions: [26]
  inputs: {x: T}
  attributes: {to: dtype}
  outputs: {output: to}
  dtypes: {T: [integer, float]}
  traits: [elementwise, stops_gradient]

shape:
  onnx: Shape
  versions: [1, 13, 15, 19, 21, 23, 24, 25]
  inputs: {x: T}
  attributes: {start: int = 0, end: "int?"}
  outputs: {output: int64}
  dtypes: {T: [any]}

reshape:
  doc: One size may be the constant -1.
  onnx: Reshape
  versions: [1, 5, 13, 14, 19, 21, 23, 24, 25]
  inputs: {x: T, shape: sizes}
  attributes: {allowzero: bool = true}
  dtypes: {T: [any]}

squeeze:
  doc: With no axes, nothing is removed.
  onnx: Squeeze
  versions: [1, 11, 13, 21, 23, 24, 25]
  inputs: {x: T, axes: ints}
  dtypes: {T: [any]}
  traits: [batches_first]

unsqueeze:
  onnx: Unsqueeze
  versions: [1, 11, 13, 21, 23, 24, 25]
  inputs: {x: T, axes: ints}
  dtypes: {T: [any]}
  traits: [batches_first, total]

transpose:
  onnx: Transpose
  versions: [1, 13, 21, 23, 24, 25]
  inputs: {x: T}
  attributes: {perm: ints}
  dtypes: {T: [any]}
  traits: [total]

expand:
  doc: The two shapes broadcast.
  onnx: Expand
  versions: [8, 13]
  inputs: {x: T, shape: sizes}
  dtypes: {T: [any]}

tile:
  onnx: Tile
  versions: [1, 6, 13]
  inputs: {x: T, repeats: sizes}
  dtypes: {T: [any]}

concat:
  onnx: Concat
  versions: [1, 4, 11, 13]
  inputs: {xs: "T[]"}
  attributes: {axis: int}
  dtypes: {T: [any]}
  traits: [batches_all]

split:
  onnx: Split
  versions: [1, 2, 11, 13, 18]
  inputs: {x: T, split: sizes}
  attributes: {axis: int}
  outputs: {outputs: "T[]"}
  dtypes: {T: [any]}
  traits: [batches_first]

slice:
  doc: Negative bounds count from the end, and all are clamped.
  onnx: Slice
  versions: [1, 10, 11, 13]
  inputs: {x: T, starts: sizes, ends: sizes, axes: ints, steps: "ints?"}
  dtypes: {T: [any]}
  traits: [batches_first, total]

pad:
  doc: The pads before each axis, then those after. The modes are constant, reflect, edge and wrap.
  onnx: Pad
  versions: [1, 2, 11, 13, 18, 19, 21, 23, 24, 25]
  inputs: {x: T, pads: sizes, constant_value: "T?"}
  attributes: {mode: string = constant}
  dtypes: {T: [any]}

trilu:
  onnx: Trilu
  versions: [14]
  inputs: {x: T, k: size = 0}
  attributes: {upper: bool = true}
  dtypes: {T: [any]}
  shape: same
  traits: [batches_first, total]

depth_to_space:
  onnx: DepthToSpace
  versions: [1, 11, 13, 28]
  inputs: {x: T}
  attributes: {blocksize: int, mode: string = DCR}
  dtypes: {T: [bool, integer, float]}

space_to_depth:
  onnx: SpaceToDepth
  versions: [1, 13, 28]
  inputs: {x: T}
  attributes: {blocksize: int}
  dtypes: {T: [bool, integer, float]}

range:
  onnx: Range
  versions: [11, 27]
  inputs: {start: size, limit: size, delta: size = 1}
  outputs: {output: int64}
