"""The rules that one export lowers by: ours, under those of a user's target and specs."""

from __future__ import annotations

import importlib
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from popgen._files import check_path
from popgen._paths import SPECS
from popgen.errors import PopgenError
from popgen.exporting.options import torch_release
from popgen.ir.backend import Backend, load_table
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Program
from popgen.pytorch.dtypes import ir_type

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Rules:
    """`packages` hold the code generated from `target` and `specs`. `language` is that of the code that lowers."""

    specs: tuple[_Path, ...]
    target: _Path | None
    packages: tuple[str, ...]
    language: str
    default_float: DType

    def new_backend(self) -> Backend:
        new: Any = Backend if self.language == "python" else importlib.import_module("popgen.native").backend
        backend: Backend = new(self.default_float, self.packages)
        major, minor = torch_release()
        backend.set_torch_release(100 * major + minor)
        return backend

    def builder(self, program: Program) -> Builder:
        """Adds to a program that is already traced."""
        ir = Builder(program)
        ir.default_float = self.default_float
        return ir

    def source_of(self, overload: str) -> str:
        """A sentence on the spec file that lowers `overload`, with the command that shows its rule."""
        from popgen.codegen.inputs import is_yaml, target_folder, units_of

        module = load_table(self.packages)[overload].module
        package = next((one for one in self.packages if module.startswith(f"{one}.")), None)
        unit = module.removeprefix(f"{package or 'popgen.generated'}.").replace(".", "/")
        file = Path(SPECS.name, f"{unit}.py")
        command = ["popgen", "explain", overload]
        if package:
            units = units_of([*([target_folder(self.target)] if self.target else []), *self.specs])
            file = next((path for path in units if units[path] == unit and not is_yaml(path)), Path(f"{unit}.py"))
            command += [word for spec in self.specs for word in ("--specs", os.fspath(spec))]
            command += ["--target", os.fspath(self.target)] if self.target else []
        return f"Its spec is in {file}; see `{shlex.join(command)}`."


def load(specs: Any, target: Any) -> Rules:
    """Generate code from a user's specs and target."""
    language = os.environ.get("POPGEN_BACKEND") or "python"
    if language not in ("python", "cpp"):
        raise PopgenError(f"POPGEN_BACKEND must be `python` or `cpp`, not `{language}`.")
    paths = tuple(specs) if isinstance(specs, list | tuple) else (specs,) if specs else ()
    for path in [*paths, target or ""]:
        if not isinstance(path, str | os.PathLike):
            raise PopgenError(f"`specs` and `target` take paths, not {path!r}.")
        check_path(path, "read")
    generated: list[str] = []
    if paths or target:
        from popgen.codegen.packages import packages  # Most exports need no generator.

        generated = packages(paths, target)
    return Rules(paths, target, tuple(generated), language, ir_type(torch.get_default_dtype()))
