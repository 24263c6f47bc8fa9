# `hlo_NAME` is `stablehlo.NAME`, with the attributes that https://openxla.org/stablehlo/spec gives it. Operands never
# broadcast. `shape` is that of the result, and `body` names the binary operator that the node's region applies.
# The bodies `GT` and `LT` keep their first operand if it compares so with the second, or is NaN.

hlo_abs: &unary {inputs: {x: T}, dtypes: {T: [any]}, shape: same}
hlo_ceil: *unary
hlo_cosine: *unary
hlo_exponential: *unary
hlo_exponential_minus_one: *unary
hlo_floor: *unary
hlo_log: *unary
hlo_log_plus_one: *unary
hlo_logistic: *unary
hlo_negate: *unary
hlo_not: *unary
hlo_round_nearest_even: *unary
hlo_sign: *unary
hlo_sine: *unary
hlo_sqrt: *unary
hlo_tan: *unary
hlo_tanh: *unary

checked:
  doc: "`x` itself. The run has failed unless the 0-d `holds` is true. Unlike a `check`, it goes if `x` is not used."
  <<: *unary
  inputs: {x: T, holds: bool}
  attributes: {message: string}

hlo_add: &binary {inputs: {a: T, b: T}, dtypes: {T: [any]}, shape: same}
hlo_and: *binary
hlo_atan2: *binary
hlo_divide: *binary
hlo_maximum: *binary
hlo_minimum: *binary
hlo_multiply: *binary
hlo_or: *binary
hlo_power: *binary
hlo_remainder: *binary
hlo_shift_left: *binary
hlo_shift_right_arithmetic: *binary
hlo_shift_right_logical: *binary
hlo_subtract: *binary
hlo_xor: *binary

hlo_compare:
  <<: *binary
  attributes: {comparison_direction: string}
  outputs: {output: bool}

hlo_select:
  <<: *binary
  inputs: {condition: bool, a: T, b: T}

hlo_convert: &conversion
  <<: *unary
  attributes: {to: dtype}
  outputs: {output: to}
hlo_bitcast_convert: *conversion

hlo_complex:
  <<: *binary
  dtypes: {T: [float32, float64]}
  outputs: {output: complex(T)}

hlo_real: &part
  <<: *unary
  outputs: {output: real(T)}
hlo_imag: *part

hlo_fft:
  <<: *unary
  attributes: {fft_type: string, fft_length: ints}

hlo_reverse:
  <<: *unary
  attributes: {dimensions: ints}

hlo_iota:
  attributes: {shape: sizes, iota_dimension: int}
  outputs: {output: int64}

hlo_reshape: &movement
  inputs: {x: T}
  attributes: {shape: sizes}
  dtypes: {T: [any]}

hlo_broadcast_in_dim:
  <<: *movement
  attributes: {shape: sizes, broadcast_dimensions: ints}

hlo_transpose:
  <<: *movement
  attributes: {shape: sizes, permutation: ints}

hlo_slice:
  <<: *movement
  attributes: {shape: sizes, start_indices: ints, limit_indices: sizes, strides: ints}

hlo_dynamic_slice:
  doc: The starts are 0-d. StableHLO's `slice_sizes` is `shape`.
  <<: *movement
  inputs: {x: T, starts: "int64[]"}

hlo_concatenate:
  <<: *movement
  inputs: {xs: "T[]"}
  attributes: {shape: sizes, dimension: int}

hlo_pad: &pair
  inputs: {a: T, b: T}
  attributes: {shape: sizes, edge_padding_low: ints, edge_padding_high: ints, interior_padding: ints}
  dtypes: {T: [any]}

hlo_dot_general:
  doc: The first `batch` axes of both operands are their batching dimensions.
  <<: *pair
  attributes: {shape: sizes, batch: int, lhs_contracting_dimension: int, rhs_contracting_dimension: int}

hlo_convolution:
  doc: The axes are in PyTorch's order. `padding` has a low and a high pad for each axis in turn.
  <<: *pair
  attributes:
    {shape: sizes, window_strides: ints, padding: ints, lhs_dilation: ints, rhs_dilation: ints, feature_group_count: int}

hlo_reduce:
  <<: *pair
  attributes: {shape: sizes, body: string, dimensions: ints}

hlo_reduce_window:
  <<: *pair
  attributes:
    {shape: sizes, body: string, window_dimensions: ints, window_strides: ints, window_dilations: ints, padding: ints}

hlo_gather:
  doc: The axes that the indices address are collapsed, so `start_index_map` is `collapsed_slice_dims` too.
  inputs: {x: T, indices: I}
  attributes: {shape: sizes, offset_dims: ints, start_index_map: ints, index_vector_dim: int, slice_sizes: sizes}
  dtypes: {T: [any], I: [int32, int64]}

hlo_scatter:
  doc: The last axis of `indices` holds coordinates on the first axes of `x`. With an empty `body`, the update wins.
  <<: *unary
  inputs: {x: T, indices: int64, updates: T}
  attributes: {body: string, update_window_dims: ints, inserted_window_dims: ints, index_vector_dim: int}

hlo_sort:
  doc: A stable sort of all three operands, which compares the keys.
  inputs: {keys: K, x: T, positions: int64}
  attributes: {dimension: int, comparison_direction: string}
  outputs: {sorted_keys: K, values: T, indices: int64}
  dtypes: {K: [integer], T: [any]}

hlo_rng:
  doc: Uniform from `a` up to `b`.
  <<: *pair
  attributes: {shape: sizes}
  random: true
