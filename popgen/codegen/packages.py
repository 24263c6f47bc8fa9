"""Makes the code generated from a user's specs importable, outside the installed package."""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

from filelock import FileLock

from popgen._paths import cache_folder
from popgen.codegen import driver, write
from popgen.codegen.analysis import analyse
from popgen.codegen.inputs import StrPath
from popgen.errors import PopgenError

_LOCK = threading.Lock()
_MADE: ContextVar[dict[tuple[StrPath | None, ...], str]] = ContextVar("made")


@contextmanager
def each_once() -> Iterator[None]:
    """Generate each package only once in this block. Elsewhere each export runs the spec files again, to see edits."""
    token = _MADE.set({})
    try:
        yield
    finally:
        _MADE.reset(token)


def packages(specs: Sequence[StrPath], target: StrPath | None) -> list[str]:
    """The names of the packages for a back end: the target's rules, then the specs', which win."""
    found = [package((), target)] if target else []
    return [*found, package(specs, target)] if specs else found


def package(specs: Sequence[StrPath], target: StrPath | None) -> str:
    """The name of the package of `specs`, or with none, of the target's own folder."""
    made, key = _MADE.get({}), (target, *specs)
    with _LOCK:
        if key not in made:
            made[key] = _package(specs, target)
        return made[key]


def _package(specs: Sequence[StrPath], target: StrPath | None) -> str:
    library = analyse(specs, target, target_rules=not specs).library
    return importable(driver.render(library, driver.templates_of(target), driver.LANGUAGES))


def importable(rendered: dict[str, dict[str, str]]) -> str:
    """Write the files of each language to the cache. Returns the name of the Python package."""
    name = f"popgen_specs_{hashlib.sha256(repr(rendered).encode()).hexdigest()[:20]}"
    folder = cache_folder() / "generated" / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            write.write({folder / language: files for language, files in rendered.items()}, {})
    except OSError as error:
        raise PopgenError(f"cannot write to {folder}: {error.strerror}; set POPGEN_CACHE") from None
    sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(folder / "python")]
    return name
