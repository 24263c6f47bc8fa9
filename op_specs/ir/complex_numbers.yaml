# Operators between complex and real tensors. None is in ONNX.

real:
  inputs: {x: T}
  outputs: {output: real(T)}
  dtypes: {T: [any]}
  shape: same

imag:
  inputs: {x: T}
  outputs: {output: real(T)}
  dtypes: {T: [any]}
  shape: same

conj:
  inputs: {x: T}
  dtypes: {T: [any]}
  shape: same

complex:
  inputs: {real: T, imag: T}
  outputs: {output: complex(T)}
  dtypes: {T: [float32, float64]}
  shape: broadcast

view_as_real:
  doc: The two parts, along a new last axis.
  inputs: {x: T}
  outputs: {output: real(T)}
  dtypes: {T: [complex]}

view_as_complex:
  doc: The inverse of `view_as_real`.
  inputs: {x: T}
  outputs: {output: complex(T)}
  dtypes: {T: [float32, float64]}
