"""Resolves a spec file's imports of the files around it, by path, so that `sys.path` is left alone."""

from __future__ import annotations

import builtins
import importlib.util
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from popgen._registry import CURRENT

_NEVER_NEIGHBOURS = sys.stdlib_module_names | {"popgen"}


def _file(stem: Path) -> Path | None:
    return next((file for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")) if file.is_file()), None)


def _exists(stem: Path) -> bool:
    return bool(_file(stem)) or stem.is_dir()


def _python_finds(stem: Path) -> bool:
    """Whether Python has a module of this name. A bare folder somewhere else on `sys.path` does not count."""
    try:
        found = importlib.util.find_spec(stem.name)
    except ValueError:  # It was put in `sys.modules` by hand.
        return True
    if found is None:
        return False
    return bool(found.origin) or stem in (Path(one).resolve() for one in found.submodule_search_locations or ())


class Importer:
    """`run` gives the module of a file. An absolute import looks in those of `folders` that hold the importer."""

    def __init__(self, run: Callable[[Path], ModuleType], folders: Iterable[Path]) -> None:
        self._run, self._folders = run, set(folders)
        self._bare: dict[Path, ModuleType] = {}
        self._on_path: set[Path] = set()

    def __call__(self, name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
        names = names or ()
        if level:
            stem = Path(scope["__file__"]).parents[level - 1].joinpath(*filter(None, name.split(".")))
            # A folder of specs is no package, so its `__init__.py` runs only if a name must come from it.
            is_bare = stem.is_dir() and (not _file(stem) or all(_exists(stem / one) for one in names))
            return self._with(self._folder(stem) if is_bare else self._module(stem), stem, names)
        first, *rest = name.split(".")
        if first not in _NEVER_NEIGHBOURS and scope and (found := self._neighbour(first, scope.get("__file__", ""))):
            stem = found
            top = module = self._module(stem)
            for part in rest:
                stem /= part
                vars(module)[part] = module = self._module(stem)
            return self._with(module, stem, names) if names else top
        # Python runs a module once a process, so rules that it registered would count in the first run only.
        token = CURRENT.set(None)
        try:
            return builtins.__import__(name, scope, local, names)
        finally:
            CURRENT.reset(token)

    def left_to_python(self) -> list[Path]:
        """The neighbours that Python imported itself, since their folder is on `sys.path`."""
        found = []
        for folder in self._on_path:
            names = [name for name in sys.modules.copy() if name.replace(".", "").isidentifier()]
            near = {entry.stem for entry in folder.iterdir()} - _NEVER_NEIGHBOURS
            found += [_file(folder.joinpath(*name.split("."))) for name in names if name.partition(".")[0] in near]
        return [file for file in found if file]

    def _neighbour(self, name: str, importing: str) -> Path | None:
        """A neighbour hides no module that Python finds: a spec file may have the name of its library."""
        for folder in Path(importing).parents:
            if folder in self._folders and _exists(folder / name):
                if not _python_finds(folder / name):
                    return folder / name
                self._on_path.add(folder)
        return None

    def _folder(self, stem: Path) -> ModuleType:
        return self._bare.setdefault(stem, ModuleType(stem.name))

    def _module(self, stem: Path) -> ModuleType:
        if not _exists(stem):
            raise ImportError(f"there is no spec file {stem.name}.py in {stem.parent}")
        return self._run(file) if (file := _file(stem)) else self._folder(stem)

    def _with(self, module: ModuleType, stem: Path, names: Sequence[str]) -> ModuleType:
        """`from folder import name` imports the file of that name."""
        if stem.is_dir():
            for name in getattr(module, "__all__", ()) if "*" in names else names:
                is_file = _exists(stem / name) and isinstance(getattr(module, name, module), ModuleType)
                if is_file or module is self._bare.get(stem):
                    vars(module)[name] = self._module(stem / name)
        return module
