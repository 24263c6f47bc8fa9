# Matrix products and transforms.

matmul:
  onnx: MatMul
  versions: [1, 9, 13]
  inputs: {a: T, b: T}
  dtypes: {T: [integer, float, complex]}

gemm:
  onnx: Gemm
  versions: [1, 6, 7, 9, 11, 13, 29]
  inputs: {a: T, b: T, c: "T?"}
  attributes: {alpha: float = 1.0, beta: float = 1.0, transA: bool = false, transB: bool = false}
  dtypes: {T: [integer, float, complex]}

det:
  onnx: Det
  versions: [11, 22]
  inputs: {x: T}
  dtypes: {T: [float]}
  traits: [batches_first]

dft:
  doc: The last axis holds a real number, or a real and an imaginary part.
  onnx: DFT
  versions: [17, 20]
  inputs: {x: T, dft_length: "size?", axis: int = -2}
  attributes: {inverse: bool = false, onesided: bool = false}
  dtypes: {T: [float]}
