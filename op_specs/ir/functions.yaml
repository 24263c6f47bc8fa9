# Elementwise real and complex functions.

reciprocal:
  onnx: Reciprocal
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same

sqrt:
  onnx: Sqrt
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same

exp:
  onnx: Exp
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same

log:
  onnx: Log
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float, complex]}
  shape: same

sin:
  onnx: Sin
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

cos:
  onnx: Cos
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

tan:
  onnx: Tan
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

sinh:
  onnx: Sinh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

cosh:
  onnx: Cosh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

tanh:
  onnx: Tanh
  versions: [1, 6, 13]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

expm1:
  onnx: Expm1
  versions: [29]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

log1p:
  onnx: Log1p
  versions: [29]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

asin:
  onnx: Asin
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

acos:
  onnx: Acos
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

atan:
  onnx: Atan
  versions: [7, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

asinh:
  onnx: Asinh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

acosh:
  onnx: Acosh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

atanh:
  onnx: Atanh
  versions: [9, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same

erf:
  onnx: Erf
  versions: [9, 13]
  inputs: {x: T}
  dtypes: {T: [float]}
  shape: same
