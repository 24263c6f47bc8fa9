# Standard ONNX.

suffix: .onnx
writer: onnx
runner: onnxruntime
opsets: [17, 28]
steps: [simplify, {rules: fuse}, "popgen.ir.legalise:step", tidy, onnx_sizes]

legal:
  others: real
