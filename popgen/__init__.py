"""A PyTorch-to-IR code generator, with an ONNX exporter built on it."""

from popgen.errors import PopgenError

__all__ = ["PopgenError"]
