"""Reads the YAML definitions of IR operators."""

from __future__ import annotations

import functools
import keyword
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from popgen._spelling import did_you_mean
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.parse import MAX_DEPTH, read_text
from popgen.codegen.types import SCALAR, TENSOR, Type, list_of, optional, parse_type, tuple_of
from popgen.ir import dtypes
from popgen.ir.dtypes import WHOLE_BYTES, DType
from popgen.ir.signature import Operand, Signature

_FIELDS = ("onnx", "domain", "doc", "versions", "inputs", "attributes", "outputs", "dtypes", "shape", "random")
# What the passes need to know of popgen's own operators, whose entries list these under `traits`.
TRAITS = {
    "elementwise": "Each element of the result comes from one element of each operand, after broadcasting.",
    "batches_first": "The axes of the first operand that the attributes do not name are a batch.",
    "batches_all": "The same holds for all operands, which have one rank.",
    "total": "It runs for all elements and sizes of its operands, as long as they broadcast.",
    "steep": "It is elementwise, and its slope can be infinite or NaN.",
    "selects": "An operand gets no gradient where it is not picked.",
    "stops_gradient": "No gradient flows from the result to an operand.",
}
_CONSTANTS = {name: name for name in ("int", "float", "bool", "string", "dtype", "size")}
_CONSTANTS |= {f"{name}s": f"{name}[]" for name in ("int", "float", "string", "size")}
_CATEGORIES = {"integer": dtypes.INTEGER, "float": dtypes.FLOAT, "complex": dtypes.COMPLEX}
DTYPE_GROUPS = {name: frozenset(d for d in WHOLE_BYTES if d.category == kind) for name, kind in _CATEGORIES.items()}
DTYPE_GROUPS |= {"any": frozenset(WHOLE_BYTES)} | {dtype.name: frozenset({dtype}) for dtype in DType}
_TAKEN = ("rt", "math", "builtins", "DType")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_OPERAND = re.compile(r"(?P<base>[\w()]+)(?P<mark>\?|\[\])?(\s*=\s*(?P<default>.+))?")
_OUTPUT = re.compile(r"(?P<derive>real|complex)\((?P<of>\w+)\)")


@dataclass(frozen=True)
class Parameter:
    """`variable` is what a tensor takes its dtype from: a key of `Operator.dtypes`. It is empty for a constant."""

    operand: Operand
    variable: str

    @functools.cached_property
    def name(self) -> str:
        return self.operand.name

    @functools.cached_property
    def required(self) -> bool:
        return not self.operand.optional and self.operand.default is None

    def _wrapped(self, tensor: Type) -> Type:
        base = tensor if self.variable else parse_type(_CONSTANTS[self.operand.kind])
        return optional(base) if self.operand.optional else list_of(base) if self.operand.variadic else base

    @functools.cached_property
    def given(self) -> Type:
        """What the builder function takes: a number can stand for a tensor."""
        return self._wrapped(SCALAR)

    @property
    def type(self) -> Type:
        """What the operator's rules see."""
        return self._wrapped(TENSOR)


@dataclass(frozen=True)
class Output:
    """Its dtype is `source`, passed through `derive` (real_type, complex_type) if that is not empty.

    `source` is a dtype, a key of `Operator.dtypes`, or the name of a parameter of type dtype.
    """

    source: DType | str
    derive: str = ""


@dataclass(frozen=True, eq=False)
class Operator:
    """`dtypes` has each variable that an input uses; an input of one fixed dtype has a variable of its own."""

    signature: Signature
    parameters: tuple[Parameter, ...]
    outputs: tuple[Output, ...]
    dtypes: dict[str, frozenset[DType]]
    shape: str
    doc: str
    span: Span
    traits: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.signature.name

    @functools.cached_property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        return {one.name: one.operand.default for one in self.parameters if not one.required}

    def result(self, each: Type = TENSOR) -> Type:
        if self.signature.outputs[0].variadic:
            return list_of(each)
        return each if len(self.outputs) == 1 else tuple_of(*[each] * len(self.outputs))


class Reader:
    """Walks YAML's node tree, which keeps positions and constructs no objects."""

    def __init__(self, path: Path) -> None:
        self.file, self.text = str(path), read_text(path)
        self.lines = self.text.split("\n")

    def span(self, start: Any, end: Any = None) -> Span:
        text = self.lines[start.line] if start.line < len(self.lines) else ""
        last = end.column if end and end.line == start.line else len(text)
        return Span(self.file, start.line + 1, start.column, last, text)

    def error(self, node: yaml.Node, message: str) -> Rejected:
        return reject(self.span(node.start_mark, node.end_mark), message)

    def root(self) -> yaml.Node | None:
        try:
            depth = 0
            for event in yaml.parse(self.text, yaml.CSafeLoader):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH:
                    raise reject(self.span(event.start_mark), f"nested deeper than {MAX_DEPTH}, which is the limit")
            root: yaml.Node | None = yaml.compose(self.text, yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            hint = "; quote a type with `?` or `[]` inside braces" if "flow mapping" in (error.context or "") else ""
            raise reject(self.span(error.problem_mark), f"malformed YAML: {error.problem}{hint}") from None
        except yaml.YAMLError as error:
            raise reject(Span(self.file), f"malformed YAML: {' '.join(str(error).split())}") from None
        return root

    def pairs(self, node: yaml.Node | None, what: str, depth: int = 0) -> list[tuple[yaml.Node, yaml.Node]]:
        if node is not None and not isinstance(node, yaml.MappingNode):
            raise self.error(node, f"{what} must be a mapping, such as `name: value`")
        given = [] if node is None else node.value
        own = [pair for pair in given if not pair[0].tag.endswith(":merge")]
        # `<<: *anchor` lends the entries that the mapping does not have itself.
        for lender in (item for key, value in given if key.tag.endswith(":merge") for item in self.items(value)):
            if depth > MAX_DEPTH:
                raise self.error(lender, f"`<<` is nested deeper than {MAX_DEPTH}, which is the limit")
            names = [key.value for key, _ in own]
            own += [pair for pair in self.pairs(lender, "what `<<` merges", depth + 1) if pair[0].value not in names]
        return own

    def mapping(self, node: yaml.Node | None, what: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        found: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in self.pairs(node, what):
            if self.name(key) in found:
                raise self.error(key, f"`{key.value}` appears twice in {what}")
            found[key.value] = key, value
        return found

    def word(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.tag.startswith("tag:yaml.org,2002:") or "/" in node.tag:
            raise self.error(node, "expected a plain value")
        if node.tag.endswith(":null"):
            return ""
        return str(node.value)

    def name(self, node: yaml.Node) -> str:
        if not _NAME.fullmatch(self.word(node)) or keyword.iskeyword(node.value):
            raise self.error(node, f"`{node.value}` cannot be a name; use letters, digits and `_`, and no keyword")
        return str(node.value)

    def choice(self, node: yaml.Node, known: Any, what: str) -> str:
        if self.word(node) not in known:
            fix = did_you_mean(node.value, known) or f"; use one of {', '.join(known)}"
            raise self.error(node, f"`{node.value}` is no {what}{fix}")
        return str(node.value)

    def flag(self, node: yaml.Node) -> bool:
        if self.word(node).lower() not in ("true", "false"):
            raise self.error(node, f"`{node.value}` is no bool; use true or false")
        return self.word(node).lower() == "true"

    def items(self, node: yaml.Node) -> list[yaml.Node]:
        return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]

    def dtype_set(self, node: yaml.Node) -> frozenset[DType]:
        if not self.items(node):
            raise self.error(node, "list at least one dtype")
        return frozenset().union(*(DTYPE_GROUPS[self.choice(one, DTYPE_GROUPS, "dtype")] for one in self.items(node)))

    def operator(self, key: yaml.Node, entry: yaml.Node) -> Operator:
        name = self.name(key)
        if name in _TAKEN:
            raise self.error(key, f"generated code uses the name `{name}` itself; choose another")
        known = (*_FIELDS, "traits")
        fields = {self.choice(k, known, "field of an operator"): v for k, v in self.mapping(entry, name).values()}
        variables = {
            variable: self.dtype_set(node)
            for variable, (_, node) in self.mapping(fields.get("dtypes"), "`dtypes`").items()
        }
        inputs, attributes = (
            [self.parameter(k, v, variables, field) for k, v in self.mapping(fields.get(field), f"`{field}`").values()]
            for field in ("inputs", "attributes")
        )
        parameters = (*inputs, *attributes)
        if len({one.name for one in parameters}) < len(parameters):
            raise self.error(key, f"`{name}` has an input and an attribute of the same name")
        tensors = [one for one in parameters if one.variable]
        if any(one.operand.variadic for one in tensors[:-1]):
            raise self.error(fields["inputs"], "a list of tensors must be the last tensor input")
        used = {one.variable: variables[one.variable] for one in tensors}
        sources = [one.variable for one in tensors if not one.operand.optional]
        sources += [one.name for one in parameters if one.operand.kind == "dtype" and not one.operand.optional]
        declared = {k: v for k, (_, v) in self.mapping(fields.get("outputs"), "`outputs`").items()}
        if not declared and "T" not in sources:
            raise self.error(key, f"`{name}` needs `outputs`, since none of its inputs is a `T`")
        outputs = [self.output(k, v, sources, len(declared)) for k, v in declared.items()]
        outputs = outputs or [(Operand("output", "tensor", is_data=True), Output("T"))]
        shape = self.choice(fields["shape"], ("same", "broadcast"), "shape") if "shape" in fields else ""
        if shape and (not tensors or outputs[0][0].variadic or (shape == "same" and tensors[0].type != TENSOR)):
            raise self.error(fields["shape"], f"`{shape}` does not fit these operands; write a `@shape_rule`")
        versions = self.items(fields["versions"]) if "versions" in fields else []
        for version in versions:
            if not re.fullmatch("[0-9]{1,9}", self.word(version)):
                raise self.error(version, "a version must be a whole number")
        onnx, domain, doc = (self.word(fields[field]) if field in fields else "" for field in _FIELDS[:3])
        if onnx and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", onnx):
            raise self.error(fields["onnx"], f"`{onnx}` cannot name an ONNX operator; use letters, digits and `_`")
        signature = Signature(
            name,
            onnx,
            domain,
            tuple(int(version.value) for version in versions),
            tuple(one.operand for one in inputs),
            tuple(one.operand for one in attributes),
            tuple(operand for operand, _ in outputs),
            "random" in fields and self.flag(fields["random"]),
        )
        span = self.span(key.start_mark, key.end_mark)
        listed = self.items(fields["traits"]) if "traits" in fields else []
        traits = tuple(self.choice(node, TRAITS, "trait") for node in listed)
        return Operator(signature, parameters, tuple(output for _, output in outputs), used, shape, doc, span, traits)

    def parameter(
        self, key: yaml.Node, node: yaml.Node, variables: dict[str, frozenset[DType]], field: str
    ) -> Parameter:
        match = _OPERAND.fullmatch(self.word(node))
        tensors = [*variables, *(dtype.name for dtype in DType)] if field == "inputs" else []
        if not match or match["base"] not in (*tensors, *_CONSTANTS):
            fix = did_you_mean(node.value, [*tensors, *_CONSTANTS]) or "; a variable must be listed in `dtypes`"
            raise self.error(node, f"`{node.value}` is no type of `{field}`{fix}")
        base, mark = match["base"], match["mark"]
        if base in tensors and not match["default"]:
            variable = base if base in variables else f"{key.value}_type"
            variables.setdefault(variable, DTYPE_GROUPS.get(base, frozenset()))
            return Parameter(Operand(key.value, "tensor", mark == "?", mark == "[]", is_data=base == "T"), variable)
        if base not in _CONSTANTS or mark == "[]":
            raise self.error(node, "a tensor has no default, and only tensors take `[]`")
        try:
            default = match["default"] and _default(match["default"].strip(), base)
        except (ValueError, KeyError):
            raise self.error(node, f"`{match['default']}` is not a value of type {base}") from None
        return Parameter(Operand(key.value, base, mark == "?", False, default), "")

    def output(self, name: str, node: yaml.Node, sources: list[str], count: int) -> tuple[Operand, Output]:
        text = self.word(node)
        variadic, derived = text.endswith("[]"), _OUTPUT.fullmatch(text.removesuffix("[]"))
        source = derived["of"] if derived else text.removesuffix("[]")
        if source not in (*sources, *DType.__members__):
            known = ", ".join(dict.fromkeys([*sources, "a dtype"]))
            raise self.error(node, f"an output cannot take its dtype from `{source}`; use one of: {known}")
        if variadic and count > 1:
            raise self.error(node, "a list of tensors must be the only output")
        output = Output(source if source in sources else DType[source], f"{derived['derive']}_type" if derived else "")
        return Operand(name, "tensor", variadic=variadic, is_data=source == "T"), output


def _default(text: str, kind: str) -> Any:
    if kind.endswith("s"):
        if text[:1] + text[-1:] != "[]":
            raise ValueError(text)
        return [_default(item.strip(), kind[:-1]) for item in text[1:-1].split(",") if item.strip()]
    if kind in ("int", "size"):
        if not -(2**63) <= int(text) < 2**63:
            raise ValueError(text)
        return int(text)
    if kind == "bool":
        return {"true": True, "false": False}[text.lower()]
    return float(text) if kind == "float" else DType[text] if kind == "dtype" else text.strip("\"'")


def read_operators(path: Path, operators: dict[str, Operator], errors: list[Diagnostic]) -> None:
    """Add the entries of a YAML file to `operators`."""
    try:
        reader = Reader(path)
        entries = reader.pairs(reader.root(), "the file")
    except Rejected as rejected:
        errors.extend(rejected.diagnostics)
        return
    for key, entry in entries:
        try:
            operator = reader.operator(key, entry)
            if first := operators.get(operator.name):
                place = f"{Path(first.span.file).name}:{first.span.line}"
                raise reject(operator.span, f"the operator `{operator.name}` is defined already, at {place}")
            operators[operator.name] = operator
        except Rejected as rejected:
            errors.extend(rejected.diagnostics)
