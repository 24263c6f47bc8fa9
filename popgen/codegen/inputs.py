"""Finds the files of a run, and names the generated unit of each."""

from __future__ import annotations

import keyword
import os
import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from popgen._paths import SPECS, TARGETS
from popgen._spelling import did_you_mean
from popgen.errors import PopgenError

_TAKEN = ("op", "operators", "table", "traits")
# Each of these folders of ours is one unit, since hand-written code calls it and an export pays for each module.
_WHOLE_FOLDERS = {(SPECS / unit).resolve(): unit for unit in ("prelude", "runtime/sizes")}

TARGET_FILE = "target.yaml"
_IMPORTS_THE_LANGUAGE = re.compile(
    rb"\b(?:from|import)\s+popgen(?:\.|\s+import\s+(?:\([^)]*|.*))(?:api|helpers|operatorfactory)\b"
)
# A file may have the language's names from a neighbour.
_STATES_A_RULE = re.compile(
    rb"^(?:@(?:\w+\.)*(?:spec|inverse|gradient|shape_rule|shortcut|definition)|@?(?:\w+\.)*rewrite)\(", re.MULTILINE
)

StrPath = str | os.PathLike[str]


def shipped_targets() -> list[str]:
    """In a wheel, their folders lie among the modules of `popgen.targets`, and so beside a `__pycache__`."""
    return sorted(folder.name for folder in TARGETS.glob("[a-z]*") if any(folder.glob("*.*")))


def _hides_ours(folder: Path) -> bool:
    """A user's target keeps its name when a release brings one of that name. The first two were always ours."""
    files = (path for path in folder.rglob("*.py") if _is_source(path.relative_to(folder)))
    return folder.name not in ("onnxruntime", "popart") and (has_target_file(folder) or any(map(_uses_language, files)))


def has_target_file(folder: Path, name: str = TARGET_FILE) -> bool:
    """A file of operators may be called `target.yaml` too. Each of its entries has operands."""
    if folder.parent == TARGETS:
        return (folder / name).is_file()
    try:
        text = (folder / name).read_bytes()
        root = yaml.compose(text, yaml.SafeLoader) if re.search(rb"\b(in|out)puts\b", text) else None
    except (OSError, yaml.YAMLError, RecursionError):  # Reading it as a target reports the cause.
        return (folder / name).is_file()
    entries = [entry for _, entry in root.value] if isinstance(root, yaml.MappingNode) else [None]
    return not all(
        isinstance(entry, yaml.MappingNode) and any(key.value in ("inputs", "outputs") for key, _ in entry.value)
        for entry in entries
    )


def target_folder(target: StrPath) -> Path:
    """The name of a target that comes with popgen, or the folder of any other."""
    shipped = shipped_targets()
    if isinstance(target, str) and target in shipped and not _hides_ours(Path(target)):
        return TARGETS / target
    if not Path(target).is_dir():
        fix = did_you_mean(str(target), shipped) or f"; ours are {', '.join(shipped)}"
        raise PopgenError(f"the target `{target}` is no folder{fix}")
    return Path(target).resolve()


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _is_hidden(name: str) -> bool:
    return name[0] == "." or name == "generated"


def _is_source(path: Path) -> bool:
    return (is_yaml(path) or path.suffix.lower() == ".py") and not any(map(_is_hidden, path.parts))


def _holds(path: Path, *patterns: re.Pattern[bytes]) -> bool:
    try:
        text = path.read_bytes()
    except OSError:  # Parsing it reports the cause.
        return True
    return any(pattern.search(text) for pattern in patterns)


def _uses_language(path: Path) -> bool:
    return _holds(path, _IMPORTS_THE_LANGUAGE)


def _is_spec(path: Path) -> bool:
    return _holds(path, _IMPORTS_THE_LANGUAGE, _STATES_A_RULE)


def folders_of(given: Sequence[StrPath], outputs: Sequence[Path]) -> list[Path]:
    """The folders in which a new file would join the run, but for `outputs` and others that a build writes to."""
    written = {path.resolve() for path in outputs}
    found = []
    for root in given:
        for parent, names, _ in os.walk(Path(root).resolve()):
            found.append(folder := Path(parent))
            names[:] = [
                name
                for name in names
                if not (_is_hidden(name) or name == "__pycache__" or folder / name in written)
                and not os.path.exists(folder / name / "CMakeCache.txt")
            ]
    return sorted(set(found))


def units_of(given: Sequence[StrPath]) -> dict[Path, str]:
    """Each spec or YAML file with its unit, which is its path below the folder that was given."""
    files: dict[Path, str] = {}
    # For YAML files and for the others: the names in use, and the folders.
    used = {kind: (set(_TAKEN), set[str]()) for kind in (False, True)}
    for root in (Path(one).resolve() for one in given):
        base = root if root.is_dir() else root.parent
        found = sorted(one for one in root.rglob("*") if _is_source(one.relative_to(root))) if root.is_dir() else [root]
        if not found and root.is_dir() and not (root / "templates").is_dir():
            raise PopgenError(f"there is no spec or YAML file in {root}")
        if has_target_file(root):  # Its other Python files are the writer's and the runner's.
            found = [path for path in found if (path != root / TARGET_FILE if is_yaml(path) else _is_spec(path))]
        for path in (path for path in found if path not in files):
            names = [re.sub(r"\W", "_", part, flags=re.ASCII) for part in path.relative_to(base).with_suffix("").parts]
            unit = "/".join(
                name if name[0].isalpha() and not keyword.iskeyword(name) else f"s_{name}" for name in names
            )
            # `a/b_c` and `a_b/c` would be imported under one name, and a module would hide a folder of its own name.
            taken, folders = used[is_yaml(path)]
            while unit.replace("/", "_") in taken or unit in folders:
                unit += "_2"
            taken.add(unit.replace("/", "_"))
            folders.update(unit[:end] for end, letter in enumerate(unit) if letter == "/")
            files[path] = _WHOLE_FOLDERS.get(path.parent, unit)
    return files
