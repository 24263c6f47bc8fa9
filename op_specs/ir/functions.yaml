# Elementwise real and complex functions.

reciprocal:
  onnx: Reciprocal
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same
  traits: [elementwise, total, steep]

sqrt:
  onnx: Sqrt
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same
  traits: [elementwise, total, steep]

exp:
  onnx: Exp
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same
  traits: [elementwise, total, steep]

log:
  onnx: Log
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same
  traits: [elementwise, total, steep]

sin:
  onnx: Sin
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, total, steep]

cos:
  onnx: Cos
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, total, steep]

tan:
  onnx: Tan
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

sinh:
  onnx: Sinh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

cosh:
  onnx: Cosh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

tanh:
  onnx: Tanh
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, total, steep]

expm1:
  onnx: Expm1
  versions: [29]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

log1p:
  onnx: Log1p
  versions: [29]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

asin:
  onnx: Asin
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

acos:
  onnx: Acos
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

atan:
  onnx: Atan
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

asinh:
  onnx: Asinh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

acosh:
  onnx: Acosh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

atanh:
  onnx: Atanh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, steep]

erf:
  onnx: Erf
  versions: [9, 13]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
  traits: [elementwise, total, steep]
