# Standard ONNX that the CPU kernels of ONNX Runtime compute exactly. An export with no target uses this one.

extends: onnx
title: ONNX Runtime
