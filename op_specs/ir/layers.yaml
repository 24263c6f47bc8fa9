# Normalisation, attention and recurrent layers.

batch_normalization:
  onnx: BatchNormalization
  versions: [1, 6, 7, 9, 14, 15]
  inputs: {x: T, scale: T, bias: T, mean: T, variance: T}
  attributes: {epsilon: float = 0.00001}
  dtypes: {T: [float]}
  shape: same

instance_normalization:
  onnx: InstanceNormalization
  versions: [1, 6, 22]
  inputs: {x: T, scale: T, bias: T}
  attributes: {epsilon: float = 0.00001}
  dtypes: {T: [float]}
  shape: same

group_normalization:
  doc: "`scale` and `bias` have an element for each channel."
  onnx: GroupNormalization
  versions: [18, 21]
  inputs: {x: T, scale: T, bias: T}
  attributes: {num_groups: int, epsilon: float = 0.00001}
  dtypes: {T: [float]}
  shape: same

layer_normalization:
  onnx: LayerNormalization
  versions: [17]
  inputs: {x: T, scale: T, bias: "T?"}
  attributes: {axis: int = -1, epsilon: float = 0.00001}
  dtypes: {T: [float]}
  shape: same
  traits: [batches_first]

rms_normalization:
  onnx: RMSNormalization
  versions: [23]
  inputs: {x: T, scale: T}
  attributes: {axis: int = -1, epsilon: float = 0.00001}
  dtypes: {T: [float]}
  shape: same

attention:
  doc: The axes are batch, heads, sequence and features. A fully masked row gives zeros.
  onnx: Attention
  versions: [23, 24, 25]
  inputs: {q: T, k: T, v: T, attn_mask: "M?"}
  attributes: {is_causal: bool = false, scale: "float?"}
  dtypes: {T: [float], M: [bool, float]}

rnn:
  onnx: RNN
  versions: [1, 7, 14, 22]
  inputs: {x: T, w: T, r: T, b: "T?", sequence_lens: "int32?", initial_h: "T?"}
  attributes: {hidden_size: int, direction: string = forward, activations: "strings?"}
  outputs: {y: T, y_h: T}
  dtypes: {T: [float]}

gru:
  onnx: GRU
  versions: [1, 3, 7, 14, 22]
  inputs: {x: T, w: T, r: T, b: "T?", sequence_lens: "int32?", initial_h: "T?"}
  attributes: {hidden_size: int, direction: string = forward, linear_before_reset: bool = false}
  outputs: {y: T, y_h: T}
  dtypes: {T: [float]}

lstm:
  onnx: LSTM
  versions: [1, 7, 14, 22]
  inputs: {x: T, w: T, r: T, b: "T?", sequence_lens: "int32?", initial_h: "T?", initial_c: "T?"}
  attributes: {hidden_size: int, direction: string = forward}
  outputs: {y: T, y_h: T, y_c: T}
  dtypes: {T: [float]}
