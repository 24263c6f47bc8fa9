"""`popgen generate`: parse, check, render, write."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from popgen._garbage import without_collection
from popgen._paths import GENERATED, SPECS, STUBS, TARGETS
from popgen.codegen import emit_stubs, write
from popgen.codegen.analysis import analyse
from popgen.codegen.inputs import StrPath, folders_of, shipped_targets, target_folder
from popgen.codegen.memory import Memory
from popgen.codegen.render import Templates
from popgen.codegen.targetdefs import read_target
from popgen.codegen.tree import Library
from popgen.errors import PopgenError

LANGUAGES = ("python", "cpp")
_WARNED: dict[Any, Any] = {}  # One export reads a target more than once.


def templates_of(target: StrPath | None) -> Templates:
    if not target:
        return Templates()
    folder = target_folder(target)
    templates = Templates([folder / "templates"])
    for file, fix in templates.unused(folder):
        message = f"this template replaces none of ours, and no template uses it{fix}"
        warnings.warn_explicit(message, UserWarning, str(file), 1, registry=_WARNED)
    return templates


def render(library: Library, templates: Templates, languages: Sequence[str]) -> dict[str, dict[str, str]]:
    """The files of each language."""
    if unknown := [language for language in languages if language not in LANGUAGES]:
        raise PopgenError(f"`{unknown[0]}` is no language of ours; use {' or '.join(LANGUAGES)}")
    emitters = {language: importlib.import_module(f"popgen.codegen.emit_{language}") for language in languages}
    return {language: emitter.emit(library, templates) for language, emitter in emitters.items()}


def _add_targets(
    rendered: dict[str, dict[str, str]], ours: Library, templates: Templates, memory: Memory | None
) -> list[Path]:
    """The code of our own targets lies beside ours, so that an export needs no generator. Returns what was read."""
    read = []
    libraries: dict[str, Library] = {}
    chains = [[one.folder.name for one in read_target(TARGETS / name).chain()] for name in shipped_targets()]
    for *extended, name in sorted(chains, key=len):
        analysis = analyse((), TARGETS / name, memory=memory, bases=[ours, *(libraries[one] for one in extended)])
        analysis.library.shipped_as, libraries[name] = name, analysis.library
        for language, files in render(analysis.library, templates, list(rendered)).items():
            rendered[language] |= {f"targets/{name}/{path}": text for path, text in files.items()}
        read += analysis.files
    return read


def _single_file(files: dict[str, str]) -> str:
    """Each generated source declares what it uses, so they can follow one another."""
    return "\n".join(text for name, text in files.items() if name.endswith(".cpp"))


@without_collection()
def generate(
    specs: Sequence[StrPath] = (),
    out: StrPath | None = None,
    languages: Sequence[str] = LANGUAGES,
    check: bool = False,
    target: StrPath | None = None,
    depfile: StrPath | None = None,
) -> None:
    """Write a folder in `out` for each language. With `check`, write nothing, and fail unless they are up to date.

    With no `out`, a PopTorch script gets the one C++ file that it names instead.
    """
    memory = None if specs or target or check else Memory()
    analysis, templates = analyse(specs, target, memory=memory), templates_of(target)
    folders: dict[Path, dict[str, str]] = {}
    singles: dict[Path, str] = {}
    if analysis.outputs and not out:
        for script, file in analysis.outputs.items():
            library = analysis.library if len(specs) == 1 else analyse([script], target).library
            singles[file] = _single_file(render(library, templates, ["cpp"])["cpp"])
    else:
        root = Path(out or ("generated" if specs or target else GENERATED))
        rendered = render(analysis.library, templates, languages)
        analysis.files += [] if specs or target else _add_targets(rendered, analysis.library, templates, memory)
        folders = {root / name: files for name, files in rendered.items()}
    if not (specs or target or out):
        singles[STUBS] = emit_stubs.emit(analysis.library, templates)
    if check:
        if found := write.differences(folders, singles):
            raise PopgenError("\n".join([*found, "Run `popgen generate`."]))
        return
    if depfile:
        given = [*specs, *([target_folder(target)] if target else [])] or [SPECS, TARGETS]
        outputs = [*folders, *(path.parent for path in (*folders, *singles, Path(depfile)))]
        read = [*analysis.files, *templates.files(), *folders_of(given, outputs)]
        singles[Path(depfile)] = write.dependencies(Path(depfile), read)
    write.write(folders, singles)
    if memory:
        memory.keep()
