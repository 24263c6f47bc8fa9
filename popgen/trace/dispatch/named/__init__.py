"""ONNX operators that a model names itself, in code that was written for the exporters of PyTorch."""

from popgen._deferred import defer_modules

defer_modules(globals())
