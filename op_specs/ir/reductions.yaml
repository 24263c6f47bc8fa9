# Reductions, scans and orderings. A reduction over no axes reduces nothing. NaN wins in every maximum and minimum.

reduce_sum:
  onnx: ReduceSum
  versions: [1, 11, 13]
  inputs: {x: T, axes: ints}
  attributes: {keepdims: bool = true}
  dtypes: {T: [integer, float, complex]}
  traits: [batches_first, total]

reduce_mean:
  onnx: ReduceMean
  versions: [1, 11, 13, 18]
  inputs: {x: T, axes: ints}
  attributes: {keepdims: bool = true}
  dtypes: {T: [float, complex]}
  traits: [batches_first]

reduce_prod:
  onnx: ReduceProd
  versions: [1, 11, 13, 18]
  inputs: {x: T, axes: ints}
  attributes: {keepdims: bool = true}
  dtypes: {T: [integer, float, complex]}
  traits: [batches_first]

reduce_max:
  onnx: ReduceMax
  versions: [1, 11, 12, 13, 18, 20]
  inputs: {x: T, axes: ints}
  attributes: {keepdims: bool = true}
  dtypes: {T: [bool, integer, float]}
  traits: [batches_first]

reduce_min:
  onnx: ReduceMin
  versions: [1, 11, 12, 13, 18, 20]
  inputs: {x: T, axes: ints}
  attributes: {keepdims: bool = true}
  dtypes: {T: [bool, integer, float]}
  traits: [batches_first]

reduce_l2:
  onnx: ReduceL2
  versions: [1, 11, 13, 18]
  inputs: {x: T, axes: ints}
  attributes: {keepdims: bool = true}
  dtypes: {T: [float]}
  traits: [batches_first, total]

reduce_log_sum_exp:
  onnx: ReduceLogSumExp
  versions: [1, 11, 13, 18, 28]
  inputs: {x: T, axes: ints}
  attributes: {keepdims: bool = true}
  dtypes: {T: [float]}
  traits: [batches_first]

arg_max:
  doc: The first of equals.
  onnx: ArgMax
  versions: [1, 11, 12, 13]
  inputs: {x: T}
  attributes: {axis: int, keepdims: bool = true}
  outputs: {output: int64}
  dtypes: {T: [bool, integer, float]}
  traits: [batches_first]

arg_min:
  doc: The first of equals.
  onnx: ArgMin
  versions: [1, 11, 12, 13]
  inputs: {x: T}
  attributes: {axis: int, keepdims: bool = true}
  outputs: {output: int64}
  dtypes: {T: [bool, integer, float]}
  traits: [batches_first]

cum_sum:
  onnx: CumSum
  versions: [11, 14]
  inputs: {x: T, axis: int}
  attributes: {exclusive: bool = false, reverse: bool = false}
  dtypes: {T: [integer, float, complex]}
  shape: same
  traits: [batches_first]

cum_prod:
  onnx: CumProd
  versions: [26]
  inputs: {x: T, axis: int}
  attributes: {exclusive: bool = false, reverse: bool = false}
  dtypes: {T: [integer, float, complex]}
  shape: same
  traits: [batches_first]

top_k:
  doc: Equal elements keep their order, and NaN is above all numbers.
  onnx: TopK
  versions: [1, 10, 11, 24]
  inputs: {x: T, k: size}
  attributes: {axis: int = -1, largest: bool = true, sorted: bool = true}
  outputs: {values: T, indices: int64}
  dtypes: {T: [bool, integer, float]}
  traits: [batches_first]

unique:
  doc: With no axis, of the flattened tensor.
  onnx: Unique
  versions: [11, 28]
  inputs: {x: T}
  attributes: {axis: "int?", sorted: bool = true}
  outputs: {values: T, indices: int64, inverse_indices: int64, counts: int64}
  dtypes: {T: [bool, integer, float]}
