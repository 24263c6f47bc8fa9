# Fused operators of ONNX Runtime's CPU provider.

quick_gelu:
  doc: "`x * sigmoid(alpha * x)`."
  onnx: QuickGelu
  domain: com.microsoft
  versions: [1]
  inputs: {x: T}
  attributes: {alpha: float = 1.702}
  dtypes: {T: [float32]}
  shape: same

fast_gelu:
  doc: GELU in its tanh form.
  onnx: FastGelu
  domain: com.microsoft
  versions: [1]
  inputs: {x: T}
  dtypes: {T: [float32]}
  shape: same

exact_gelu:
  onnx: Gelu
  domain: com.microsoft
  versions: [1]
  inputs: {x: T}
  dtypes: {T: [float32]}
  shape: same

fused_matmul:
  doc: "`alpha * (a @ b)`, on stacks of matrices with equal batch sizes."
  onnx: FusedMatMul
  domain: com.microsoft
  versions: [1]
  inputs: {a: T, b: T}
  attributes: {alpha: float = 1.0}
  dtypes: {T: [float32]}
