"""Writes a prepared program as an ONNX model, for `docs/tasks/cpp.md`."""

from popgen.onnx_writer import save

__all__ = ["save"]
