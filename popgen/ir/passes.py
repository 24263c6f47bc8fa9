"""Takes a program to one that can be written as ONNX, for `docs/tasks/cpp.md`."""

from popgen.passes import PATTERNS, prepare

__all__ = ["PATTERNS", "prepare"]
