# Activation functions.

relu:
  onnx: Relu
  versions: [1, 6, 13, 14]
  inputs: {x: T}
  dtypes: {T: [integer, float]}
  shape: same
  traits: [elementwise, total]

leaky_relu:
  onnx: LeakyRelu
  versions: [1, 6, 16]
  inputs: {x: T}
  attributes: {alpha: float = 0.01}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

prelu:
  doc: "`slope` broadcasts to `x`."
  onnx: PRelu
  versions: [1, 6, 7, 9, 16]
  inputs: {x: T, slope: T}
  dtypes: {T: [float]}
  shape: same

elu:
  onnx: Elu
  versions: [1, 6, 22]
  inputs: {x: T}
  attributes: {alpha: float = 1.0}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

celu:
  onnx: Celu
  versions: [12, 28]
  inputs: {x: T}
  attributes: {alpha: float = 1.0}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

selu:
  onnx: Selu
  versions: [1, 6, 22]
  inputs: {x: T}
  attributes: {alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

sigmoid:
  onnx: Sigmoid
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, total, steep]

hard_sigmoid:
  onnx: HardSigmoid
  versions: [1, 6, 22]
  inputs: {x: T}
  attributes: {alpha: float = 0.2, beta: float = 0.5}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

hard_swish:
  onnx: HardSwish
  versions: [14, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

softplus:
  onnx: Softplus
  versions: [1, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, total, steep]

softsign:
  onnx: Softsign
  versions: [1, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

mish:
  onnx: Mish
  versions: [18, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

gelu:
  onnx: Gelu
  versions: [20]
  inputs: {x: T}
  attributes: {approximate: string = none}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise]

softmax:
  onnx: Softmax
  versions: [1, 11, 13]
  inputs: {x: T}
  attributes: {axis: int = -1}
  dtypes: {T: [float]}
  shape: same
  traits: [batches_first, total]

log_softmax:
  onnx: LogSoftmax
  versions: [1, 11, 13]
  inputs: {x: T}
  attributes: {axis: int = -1}
  dtypes: {T: [float]}
  shape: same
  traits: [batches_first, total]
