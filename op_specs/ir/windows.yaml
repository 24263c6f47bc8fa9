# Operators on images, whose axes are batch, channels, then space. `pads` has those before each axis, then those after.

conv:
  onnx: Conv
  versions: [1, 11, 22]
  inputs: {x: T, w: T, b: "T?"}
  attributes: {strides: ints, pads: ints, dilations: ints, group: int = 1}
  dtypes: {T: [integer, float, complex]}

conv_transpose:
  onnx: ConvTranspose
  versions: [1, 11, 22]
  inputs: {x: T, w: T, b: "T?"}
  attributes: {strides: ints, pads: ints, dilations: ints, group: int = 1, output_padding: "ints?"}
  dtypes: {T: [integer, float, complex]}

max_pool:
  onnx: MaxPool
  versions: [1, 8, 10, 11, 12, 22]
  inputs: {x: T}
  attributes: {kernel_shape: ints, strides: ints, pads: ints, dilations: ints, ceil_mode: bool = false}
  dtypes: {T: [integer, float]}

max_pool_with_indices:
  doc: The indices are into all of `x`, flattened.
  onnx: MaxPool
  versions: [1, 8, 10, 11, 12, 22]
  inputs: {x: T}
  attributes: {kernel_shape: ints, strides: ints, pads: ints, dilations: ints, ceil_mode: bool = false}
  outputs: {values: T, indices: int64}
  dtypes: {T: [integer, float]}

average_pool:
  onnx: AveragePool
  versions: [1, 7, 10, 11, 19, 22]
  inputs: {x: T}
  attributes: {kernel_shape: ints, strides: ints, pads: ints, ceil_mode: bool = false, count_include_pad: bool = false}
  dtypes: {T: [float]}

global_average_pool:
  onnx: GlobalAveragePool
  versions: [1, 22]
  inputs: {x: T}
  dtypes: {T: [float]}

resize:
  doc: Takes `scales` or `sizes`, for every axis.
  onnx: Resize
  versions: [10, 11, 13, 18, 19]
  inputs: {x: T, roi: "floats?", scales: "floats?", sizes: "sizes?"}
  attributes:
    mode: string = nearest
    coordinate_transformation_mode: string = half_pixel
    nearest_mode: string = round_prefer_floor
    cubic_coeff_a: float = -0.75
    exclude_outside: bool = false
    antialias: bool = false
  dtypes: {T: [integer, float]}

grid_sample:
  doc: The modes are linear, nearest and cubic.
  onnx: GridSample
  versions: [16, 20, 22]
  inputs: {x: T, grid: T}
  attributes: {mode: string = linear, padding_mode: string = zeros, align_corners: bool = false}
  dtypes: {T: [float]}

col2im:
  onnx: Col2Im
  versions: [18]
  inputs: {x: T, image_shape: sizes, block_shape: ints}
  attributes: {strides: ints, pads: ints, dilations: ints}
  dtypes: {T: [any]}
