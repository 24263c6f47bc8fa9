"""The rules that one export lowers by: ours, under those of a user's target and specs."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from popgen._fields import Fields
from popgen._files import check_path
from popgen._paths import SPECS, TARGETS
from popgen.errors import PopgenError
from popgen.exporting.options import Settings, torch_release
from popgen.ir.backend import Backend, load_operators, load_table
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Program
from popgen.passes.rewriting import Conversion, Target, built_in
from popgen.passes.rewriting.conversion import chosen_options
from popgen.pytorch.dtypes import ir_type

_Path = str | os.PathLike[str]


class Rules(Fields):
    """`packages` hold the lowerings and operators of `target` and `specs`. `language` is that of the code that lowers.

    `back_half` is what becomes of the traced graph.
    """

    specs: tuple[_Path, ...]
    target: _Path | None
    packages: tuple[str, ...]
    language: str
    default_float: DType
    back_half: Target
    options: Mapping[str, Any]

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

    def conversion(self, program: Program, settings: Settings, check_assumptions: bool) -> Conversion:
        skip = (*settings.skipped_patterns, *(() if settings.optimize else self.back_half.groups))
        return Conversion(program, self.back_half, settings.opset, self.options, skip, check_assumptions)

    def source_of(self, overload: str) -> str:
        """A sentence on the spec file that lowers `overload`, with the command that shows its rule."""
        import shlex

        from popgen.codegen.inputs import is_yaml, target_folder, units_of
        from popgen.codegen.targetdefs import read_target

        module = load_table(self.packages)[overload].module
        package = next((one for one in self.packages if module.startswith(f"{one}.")), None)
        unit = module.removeprefix(f"{package or 'popgen.generated'}.").replace(".", "/")
        file = Path(SPECS.name, f"{unit}.py")
        command = ["popgen", "explain", overload]
        if package:
            chain = read_target(target_folder(self.target)).chain() if self.target else []
            units = units_of([*self.specs, *(one.folder for one in reversed(chain))])
            file = next((path for path in units if units[path] == unit and not is_yaml(path)), Path(f"{unit}.py"))
            command += [word for spec in self.specs for word in ("--specs", os.fspath(spec))]
            command += ["--target", os.fspath(self.target)] if self.target else []
        return f"Its spec is in {file}; see `{shlex.join(command)}`."


def load(specs: Any, target: Any, options: Any = None, assume_finite: bool = False) -> Rules:
    """Generate code from a user's specs and target. That of our own targets is at hand."""
    language = os.environ.get("POPGEN_BACKEND") or "python"
    if language not in ("python", "cpp"):
        raise PopgenError(f"POPGEN_BACKEND must be `python` or `cpp`, not `{language}`.")
    paths = tuple(specs) if isinstance(specs, list | tuple) else (specs,) if specs else ()
    for path in [*paths, target or ""]:
        if not isinstance(path, str | os.PathLike):
            raise PopgenError(f"`specs` and `target` take paths, not {path!r}.")
        check_path(path, "read")
    if options is not None and not isinstance(options, Mapping):
        raise PopgenError(f"`target_options` must be a dict from names to values, not {options!r}.")
    back_half, packages = _back_half(paths, target, language)
    chosen = chosen_options(back_half, {**(options or {}), **({"assume_finite": True} if assume_finite else {})})
    return Rules(paths, target, packages, language, ir_type(torch.get_default_dtype()), back_half, chosen)


def _back_half(specs: tuple[_Path, ...], target: _Path | None, language: str) -> tuple[Target, tuple[str, ...]]:
    """The target, and those of its packages that a back end needs."""
    is_name = isinstance(target, str) and target.isalnum() and not os.path.isdir(target)
    is_ours = is_name and any((TARGETS / str(target)).glob("*.*"))
    found = built_in(str(target) if is_ours else "default")
    if specs or (target and not is_ours):
        from popgen.codegen.inputs import target_folder  # Most exports need no generator.
        from popgen.codegen.packages import package
        from popgen.codegen.targetdefs import read_target

        for one in read_target(target_folder(target)).chain() if target and not is_ours else ():
            found = (
                built_in(one.folder.name) if one.is_built_in else found.extended(package((), one.folder), one.folder)
            )
        found = found.extended(package(specs, target)) if specs else found
    return found, tuple(_for_back_end(one, language) for one in found.packages if _adds_to_back_end(one))


def _adds_to_back_end(package: str) -> bool:
    return bool(importlib.import_module(f"{package}.table").LOWERINGS or load_operators([package]))


def _for_back_end(package: str, language: str) -> str:
    """The C++ back end compiles the lowerings of our own targets on first use, as it does a user's."""
    prefix, _, name = package.rpartition(".")
    if language == "python" or not prefix or not importlib.import_module(f"{package}.table").LOWERINGS:
        return package
    from popgen.codegen import packages

    return packages.package((), TARGETS / name)
