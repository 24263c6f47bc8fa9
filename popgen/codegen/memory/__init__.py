"""Lets `popgen generate` check and print only what a change to our own specs affects.

Each result is stored under a fingerprint of all that it was made from, so none is ever out of date: after a change it
is just not found. Errors are never stored.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from popgen._paths import ROOT, TEMPLATES, cache_folder
from popgen._registry import Rule
from popgen.codegen.check.functions import Checker
from popgen.codegen.memory import storage
from popgen.codegen.memory.fingerprints import Fingerprints, digest
from popgen.codegen.parse import Sources
from popgen.codegen.runs import Run
from popgen.codegen.tree import Function
from popgen.pytorch import schemas

_T = TypeVar("_T")
_PACKAGE = Path(__file__).parents[2]
# All of popgen that has a say in the generated code.
_GENERATOR = ("codegen/**/*.py", "*.py", "pytorch/*.py", "ir/dtypes.py", "ir/signature.py")


def _contents(files: Iterable[Path]) -> list[tuple[str, bytes]]:
    return [(str(file), hashlib.sha256(file.read_bytes()).digest()) for file in sorted(files)]


class _Shelf:
    """Bytes in a file of the cache, which count only for one `version`. A cache that does not work is an empty one."""

    def __init__(self, file: Path, version: bytes) -> None:
        self._file, self._version = file, version

    def _seal(self, data: bytes | memoryview) -> bytes:
        return self._version + zlib.crc32(data).to_bytes(4)

    def read(self, load: Callable[[memoryview], dict[Any, Any]] = pickle.loads) -> dict[Any, Any]:
        with contextlib.suppress(OSError):
            whole, start = memoryview(self._file.read_bytes()), len(self._seal(b""))
            if whole[:start] == self._seal(whole[start:]):
                return load(whole[start:])
        return {}

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._file.parent) as folder:
                (new := Path(folder, "new")).write_bytes(self._seal(data) + data)
                os.replace(new, self._file)


class Memory:
    """What one call of the generator remembers of the last. Its analyses share `sources` and `runs`."""

    def __init__(self) -> None:
        self._folder = cache_folder() / "checked" / digest(str(ROOT.resolve())).hex()
        code = [file for pattern in _GENERATOR for file in _PACKAGE.glob(pattern)]
        self._version = digest([sys.version, schemas.release(), _contents([*code, *TEMPLATES.rglob("*.jinja")])])
        self._facts = _Shelf(self._folder / "sources", self._version)
        self.sources = Sources(self._facts.read())
        self._answers = _Shelf(self._folder / "schemas", self._version)
        self._schemas = schemas.Catalogue(self._answers.read())
        self.runs: dict[Path, Run] = {}
        self._built_in: Fingerprints | None = None
        self._texts: list[Texts] = []

    @contextlib.contextmanager
    def serving(self, name: str, checker: Checker, rules: list[Rule], files: Iterable[Path]) -> Iterator[Texts]:
        """Within it, `checker` recalls what it can. `files` are its YAML files. The built-in run comes first."""
        version = digest([self._version, checker.units, _contents(files)])
        checker.schemas = self._schemas
        fingerprints = Fingerprints(checker, rules, self._built_in)
        self._built_in = self._built_in or fingerprints
        self._texts.append(Texts(_Shelf(self._folder / f"{name}.texts", version)))
        # These change the meaning of other rules, in ways that no fingerprint shows.
        if any(rule.kind in ("simplify", "definition") for rule in rules) or checker.scripts:
            yield self._texts[-1]
            return
        shelf = _Shelf(self._folder / f"{name}.functions", version)
        stored, used = shelf.read(lambda data: storage.loads(data, checker)), {}

        def recall(make: Callable[[], Any], *parts: object) -> Any:
            key = fingerprints.of(parts)
            if key not in used:
                used[key] = stored[key] if key in stored else make()
            return used[key]

        checker.recall = recall
        yield self._texts[-1]
        if not used.keys() <= stored.keys():
            shelf.write(storage.dumps(used, stored, checker))

    def keep(self) -> None:
        for texts in self._texts:
            texts.keep()
        if self._schemas.has_asked:
            self._schemas.complete()
            self._answers.write(pickle.dumps(self._schemas.answers))
        if self.sources.has_learned():
            self._facts.write(pickle.dumps(self.sources.facts()))


class Texts:
    """The printed files of one run."""

    def __init__(self, shelf: _Shelf) -> None:
        self._shelf, self._stored = shelf, shelf.read()
        self._used: dict[bytes, Any] = {}

    def __call__(self, make: Callable[[], _T], functions: Iterable[Function], *others: object) -> _T:
        """What `make` prints, which must depend only on the linked `functions`, on `others` and on the YAML files."""
        key = digest([others, *map(_printed_parts, functions)])
        found: _T = self._stored[key] if key in self._stored else make()
        self._used[key] = found
        return found

    def keep(self) -> None:
        if not self._used.keys() <= self._stored.keys():
            self._shelf.write(pickle.dumps(self._used))


def _printed_parts(function: Function) -> object:
    """A file declares the functions that it calls, in a way that depends on their code."""
    assert function.outline
    calls = [(one.lender, one.unit, one.name, one.outline and one.outline.digest) for one in function.outline.callees]
    return function.unit, function.name, function.comment, function.takes_builder, function.outline.digest, calls
