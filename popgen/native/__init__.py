"""The C++ back end, which `POPGEN_BACKEND=cpp` selects."""

from popgen.native.compiling import build
from popgen.native.reader import read_text
from popgen.native.session import backend

__all__ = ["backend", "build", "read_text"]
