# mypy: warn-return-any=False
"""The C++ implementation of `Backend`."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import sysconfig
import threading
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from popgen.ir.backend import Backend, Lowering
from popgen.ir.dtypes import DType
from popgen.ir.graph import Program, Value, Weight
from popgen.ir.sizes import HUGE, Size
from popgen.native.compiling import build, build_package

# `functools.cache` lets two threads run its function at once, and nanobind crashes if a module is loaded twice.
_LOADING = threading.Lock()


def backend(default_float: DType = DType.float32, packages: Sequence[str] = ()) -> NativeBackend:
    """A back end that lowers in C++. A missing build is made first.

    Each of `packages` names an importable package of generated Python, whose C++ is in the folder `cpp` beside it.
    """
    return NativeBackend(default_float, packages)


@functools.cache
def _extension() -> tuple[Path, ModuleType]:
    prefix = build()
    path = prefix / "lib" / f"popgen_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    spec = importlib.util.spec_from_file_location("popgen_native", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return prefix, module


def _entry_point(package: str, prefix: Path) -> int:
    """The address of the function that lists a package's lowerings. Its library is never unloaded."""
    generated = Path(importlib.import_module(package).__path__[0]).parent / "cpp"
    library = ctypes.CDLL(str(build_package(generated, prefix)))
    return ctypes.cast(library.popgen_lowerings, ctypes.c_void_p).value or 0


@functools.cache
def _row(parameters: str) -> Lowering:
    pairs = (parameter.partition(": ") for parameter in parameters.split(", ") if parameter)
    return Lowering("popgen_native", "", tuple((name, kind) for name, _, kind in pairs))


class NativeBackend(Backend):
    """Its handles are the `Value`, `Sym` and `Graph` objects of the finished program. Nodes come only with `finish`.

    The session has those methods of `Builder` that `Backend` calls.
    """

    def __init__(self, default_float: DType = DType.float32, packages: Sequence[str] = ()) -> None:
        with _LOADING:
            prefix, extension = _extension()
        self._session = extension.Session(default_float)
        self._adopt(self._session)
        for package in (one for one in packages if importlib.import_module(f"{one}.table").LOWERINGS):
            self._session.add_package(_entry_point(package, prefix))
        self.lower = self._session.lower  # type: ignore[method-assign]
        self._weights: dict[str, Weight] = {}
        self.lowerings = {name: _row(parameters) for name, parameters in self._session.parameters().items()}

    def weight(self, name: str, dtype: DType, shape: Sequence[Size]) -> Value:
        self._weights[name] = Weight(self._session.weight(name, dtype, shape))
        return self._weights[name].value

    def symbol(self, name: str, example: int | None, low: int = 0, high: int = HUGE) -> Size:
        return self._session.symbol(name, example, max(low, -HUGE), min(high, HUGE))

    def size(self, function: str, a: Size, b: Size) -> Size:
        return self._session.applied(function, [a, b])

    def text(self, outputs: Sequence[Value]) -> str:
        """The graph so far in ONNX's text syntax, as the C++ printer gives it."""
        return self._session.text(outputs)

    def finish(self, outputs: Sequence[Value]) -> Program:
        program: Program = self._session.finish()
        program.graph.outputs = list(outputs)
        program.weights = self._weights
        return program
