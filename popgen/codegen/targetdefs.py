"""Reads a `target.yaml`."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from popgen._paths import TARGETS
from popgen._spelling import did_you_mean
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, raise_all, reject
from popgen.codegen.inputs import TARGET_FILE, has_target_file, shipped_targets
from popgen.codegen.irdefs import DTYPE_GROUPS, Reader
from popgen.ir.dtypes import DType
from popgen.ir.signature import BUILDER_OPERATORS

_FIELDS = "extends title suffix writer runner check opsets options sets legal facts steps after skip"
_FIELDS += " cache_option rounds_inputs"
_OWN_CODE = {"writer": "onnx", "runner": "onnxruntime"}
_REFERENCE = re.compile(r"(?:(?P<file>(?:[\w -]+/)*[\w -]+\.py)|\w+(?:\.\w+)*):\w+")
_STEPS_OF_RULES = ("simplify", "legalise", "tidy")  # Each applies the stage of its name, in C++ too.
_OTHERS = "others"
_ALIKE = 0.85  # About one wrong letter in seven.
LAST_OPSET = 2**31 - 1

Sets = dict[str, frozenset[DType]]
# The dtypes, the first opset, and the first that is too late.
Rows = tuple[tuple[frozenset[DType], int, int], ...]
# The kind, the text, and the place in the chain of targets of the one that names it.
Step = tuple[str, str, int]


@dataclass
class Definition:
    """What a folder says of its target. `fields` are those that the exporter needs as they are."""

    folder: Path
    parent: Definition | None
    sets: Sets
    fields: dict[str, Any] = field(default_factory=dict)
    legal: dict[str, tuple[Rows, Span]] = field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        return self.folder.parent in (TARGETS, TARGETS.resolve())

    def chain(self) -> list[Definition]:
        """What it extends, base first, and then itself."""
        return [*(self.parent.chain() if self.parent else ()), self]

    def steps(self) -> tuple[Step, ...]:
        """The target's own steps, or else the inherited ones."""
        return next((one.fields["steps"] for one in reversed(self.chain()) if "steps" in one.fields), ())

    def options(self) -> dict[str, bool | int | str]:
        """The target's own options and the inherited ones, with their defaults."""
        return {name: value for one in self.chain() for name, value in one.fields.get("options", {}).items()}

    def legality(self, operator: str, is_ours: bool) -> tuple[Rows, Path | None]:
        """Where an operator is legal, and the folder that says so."""
        for one in reversed(self.chain()):
            if found := one.legal.get(operator) or (one.legal.get(_OTHERS) if is_ours else None):
                return found[0], one.folder
        return () if is_ours else ((self.sets["any"], 0, LAST_OPSET),), None

    def table(self, ours: Collection[str], own: dict[str, str]) -> dict[str, Any]:
        """The fields with `legal` spelled out. `own` has the name in a graph of each of the target's operators."""
        names = own | {name: name for name in (*ours, *BUILDER_OPERATORS)}
        legal = dict.fromkeys(ours, self.legal[_OTHERS][0]) if _OTHERS in self.legal else {}
        for name, (rows, span) in self.legal.items():
            if name in names:
                legal[names[name]] = rows
            elif name != _OTHERS:
                raise reject(span, f"the IR has no operator `{name}`{did_you_mean(name, names)}")
        for name in self.fields.get("rounds_inputs", ()):
            if name not in names:
                problem = f"`rounds_inputs` names `{name}`, which is no operator{did_you_mean(name, names)}"
                raise reject(Span(str(self.folder / TARGET_FILE)), problem)
        stages = tuple(name for kind, name, _ in self.steps() if kind == "rules" or name in _STEPS_OF_RULES)
        extends = {"extends": self.parent.folder.name} if self.parent else {}
        return {"name": self.folder.name} | extends | self.fields | {"legal": legal, "stages": stages}


def read_target(folder: Path, children: tuple[Path, ...] = ()) -> Definition:
    """A folder with no `target.yaml` adds to the default target."""
    if not has_target_file(folder):
        if has_target_file(folder, misnamed := "target.yml"):
            raise_all([Diagnostic(Span(str(folder / misnamed)), f"rename this file to `{TARGET_FILE}`")])
        parent = read_target(TARGETS / "default")
        return Definition(folder, parent, parent.sets)
    try:
        return _TargetReader(folder / TARGET_FILE).definition(folder, children)
    except Rejected as rejected:
        raise_all(rejected.diagnostics)
        raise


class _TargetReader(Reader):
    def definition(self, folder: Path, children: tuple[Path, ...]) -> Definition:
        pairs = self.mapping(self.root(), "the file").values()
        given = {self.choice(key, _FIELDS.split(), "field of a target"): value for key, value in pairs}
        parent = self._parent(given.get("extends"), folder, children)
        target = Definition(folder, parent, dict(parent.sets if parent else DTYPE_GROUPS | {"none": frozenset()}))
        for name, (_, node) in self.mapping(given.get("sets"), "`sets`").items():
            target.sets[name] = self._dtypes(node, target.sets)
        for key, node in self.pairs(given.get("legal"), "`legal`"):
            for name in self.word(key).split():
                if name in target.legal:
                    raise self.error(key, f"`{name}` appears twice in `legal`")
                target.legal[name] = self._rows(node, target.sets), self.span(key.start_mark, key.end_mark)
        for name, node in given.items():
            if name == "options":
                target.fields[name] = self._options(node, parent.options() if parent else {})
            elif name == "steps":
                target.fields[name] = self._steps(node, target)
            elif name not in ("extends", "sets", "legal", "after"):
                target.fields[name] = self._field(name, node, folder)
        for key, node in self.mapping(given.get("after"), "`after`").values():
            target.fields["steps"] = self._inserted(target.steps(), key, self._steps(node, target))
        if "cache_option" in given:
            switches = [name for name, default in target.options().items() if type(default) is bool]
            self.choice(given["cache_option"], switches, "option that is a bool")
        return target

    def _steps(self, node: yaml.Node, target: Definition) -> tuple[Step, ...]:
        return tuple((*self._step(item, target.folder), len(target.chain()) - 1) for item in self.items(node))

    def _inserted(self, steps: tuple[Step, ...], key: yaml.Node, added: tuple[Step, ...]) -> tuple[Step, ...]:
        if key.value not in (names := [name for _, name, _ in steps]):
            fix = did_you_mean(key.value, names) or f"; they are {', '.join(names)}"
            raise self.error(key, f"`after` names `{key.value}`, which is none of the target's steps{fix}")
        index = names.index(key.value) + 1
        return (*steps[:index], *added, *steps[index:])

    def _parent(self, node: yaml.Node | None, folder: Path, children: tuple[Path, ...]) -> Definition | None:
        if node is None:
            return None if folder.resolve() == (TARGETS / "core").resolve() else read_target(TARGETS / "core")
        name, shipped = self.word(node), shipped_targets()
        parent = TARGETS / name if name in shipped else (folder / name).resolve()
        if not parent.is_dir():
            fix = did_you_mean(name, shipped) or f"; ours are {', '.join(shipped)}"
            raise self.error(node, f"`{name}` is no target, and no folder beside this file{fix}")
        if parent in (folder, *children):
            raise self.error(node, "this target extends itself")
        if name not in shipped and folder.resolve().is_relative_to(parent):
            raise self.error(node, "the files of this target would count as those of the one around it; move it out")
        return read_target(parent, (*children, folder))

    def _field(self, name: str, node: yaml.Node, folder: Path) -> Any:
        match name:
            case "writer" | "runner" | "check":
                return node.value if self.word(node) == _OWN_CODE.get(name) else self._reference(node, folder)
            case "suffix" if not re.fullmatch(r"(\.\w+)+", self.word(node)):
                raise self.error(node, "a suffix is such as `.mlir`")
            case "opsets":
                if len(opsets := tuple(map(self._number, self.items(node)))) != 2 or opsets[0] > opsets[1]:
                    raise self.error(node, "`opsets` lists the first and the last, as in `[17, 28]`")
                return opsets
            case "facts":
                return {key: self._reference(value, folder) for key, (_, value) in self.mapping(node, name).items()}
            case "skip" | "rounds_inputs":
                return tuple(map(self.name, self.items(node)))
        return self.word(node)

    def _options(self, node: yaml.Node, inherited: dict[str, bool | int | str]) -> dict[str, bool | int | str]:
        found = {}
        for name, (key, value) in self.mapping(node, "`options`").items():
            found[name] = self._default(value)
            if name not in inherited and (alike := difflib.get_close_matches(name, inherited, 1, _ALIKE)):
                raise self.error(key, f"did you mean `{alike[0]}`? A new option needs a name that is less like it")
            if type(found[name]) is not (kind := type(inherited.get(name, found[name]))):
                raise self.error(value, f"the inherited option `{name}` is of type {kind.__name__}")
        return found

    def _reference(self, node: yaml.Node, folder: Path) -> str:
        if not (found := _REFERENCE.fullmatch(self.word(node))):
            raise self.error(node, f"`{node.value}` names no function; write `file.py:function` or `module:function`")
        if found["file"] and not (folder / found["file"]).is_file():
            raise self.error(node, f"there is no file {found['file']} in {folder}")
        return found[0]

    def _step(self, node: yaml.Node, folder: Path) -> tuple[str, str]:
        if not isinstance(node, yaml.MappingNode):
            return "call", self._reference(node, folder) if ":" in self.word(node) else self.name(node)
        if list(given := self.mapping(node, "a step")) == ["rewire"]:
            return "rewire", self._reference(given["rewire"][1], folder)
        if list(given) != ["rules"]:
            raise self.error(node, "a step is a name, `{rules: STAGE}` or `{rewire: file.py:function}`")
        return "rules", self.name(given["rules"][1])

    def _number(self, node: yaml.Node) -> int:
        if not re.fullmatch("[0-9]{1,9}", self.word(node)):
            raise self.error(node, "an opset must be a whole number")
        return int(node.value)

    def _default(self, node: yaml.Node) -> bool | int | str:
        text = self.word(node)
        if node.tag.endswith(":bool"):
            return self.flag(node)
        if node.tag.endswith(":int") and re.fullmatch("-?[0-9]{1,18}", text):
            return int(text)
        if not node.tag.endswith(":str"):
            raise self.error(node, "an option is a bool, a decimal integer or a string; put other text in quotes")
        return text

    def _dtypes(self, node: yaml.Node, sets: Sets) -> frozenset[DType]:
        return frozenset().union(*(sets[self.choice(item, sets, "dtype")] for item in self.items(node)))

    def _rows(self, node: yaml.Node, sets: Sets) -> Rows:
        if not any(isinstance(item, yaml.MappingNode) for item in self.items(node)):
            dtypes = self._dtypes(node, sets)
            return ((dtypes, 0, LAST_OPSET),) if dtypes else ()
        rows = []
        for item in self.items(node):
            pairs = self.mapping(item, "each of these").values()
            given = {self.choice(key, ("dtypes", "since", "before"), "field here"): value for key, value in pairs}
            dtypes = self._dtypes(given["dtypes"], sets) if "dtypes" in given else sets["any"]
            since = self._number(given["since"]) if "since" in given else 0
            before = self._number(given["before"]) if "before" in given else LAST_OPSET
            if before <= since:
                raise self.error(item, "this holds at no opset: `before` must be above `since`")
            rows.append((dtypes, since, before))
        return tuple(rows)
