"""The typed tree that the checker makes and the emitters print.

After `normalise`, there is no `Comprehension`; only a whole statement builds nodes; and no two operands of one
expression can both fail, so their order of evaluation does not matter.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, dataclass_transform, get_args

from popgen.codegen.irdefs import Operator
from popgen.codegen.types import Type
from popgen.ir.dtypes import DType
from popgen.ir.signature import Operand
from popgen.pytorch.schemas import Argument

_Node = TypeVar("_Node")


@dataclass_transform(frozen_default=True)
def _node(cls: type[_Node]) -> type[_Node]:
    """A dataclass that only the type checker holds frozen, since a frozen one takes three times as long to make."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


class Effect(IntEnum):
    PURE = 0
    ORDERED = 1  # It may fail, or number a new symbolic size.
    BUILDS = 2


@dataclass(frozen=True, eq=False)
class Primitive:
    """One signature of a built-in operation. `id` is unique, and `python` is a format string over the arguments."""

    id: str
    parameters: tuple[Type, ...]
    result: Type
    python: str
    effect: Effect

    @property
    def uses_builder(self) -> bool:
        return self.python.startswith("ir.") or "(ir" in self.python


@_node
class Literal:
    """None, a bool, an int, a float, a complex scalar, a string or a dtype. An int may have the type size or truth."""

    type: Type
    value: Any


@_node
class Var:
    """Within a function, a name has one type.

    A variable with a `wish` is local to one construct, and is named by `naming`. A nameless one only passes a value on.
    """

    type: Type
    name: str
    wish: str = ""
    is_nameless: bool = False


@_node
class Collection:
    """A list or a tuple, as its type says. Each item has exactly the type of its place."""

    type: Type
    args: tuple[Expr, ...]


@_node
class Convert:
    """A conversion of `args[0]` that `types.converts` allows. It cannot fail."""

    type: Type
    args: tuple[Expr, ...]


@_node
class Unwrap:
    """The value of the optional `args[0]`, which is known not to be None."""

    type: Type
    args: tuple[Expr, ...]


@_node
class Field:
    """An item of the tuple `args[0]`."""

    type: Type
    args: tuple[Expr, ...]
    index: int


@_node
class Apply:
    type: Type
    args: tuple[Expr, ...]
    primitive: Primitive


@_node
class Call:
    type: Type
    args: tuple[Expr, ...]
    function: Function


@_node
class Build:
    """A call of an IR operator's builder function, with an argument for each of its parameters."""

    type: Type
    args: tuple[Expr, ...]
    operator: Operator


@_node
class Choice:
    """`then if condition else otherwise`, which `and` and `or` are too. Only one arm is evaluated."""

    type: Type
    condition: Expr
    then: Expr
    otherwise: Expr


@_node
class Comprehension:
    """`body` appends to `result`, which starts empty."""

    type: Type
    result: Var
    body: Block


Compound = Collection | Convert | Unwrap | Field | Apply | Call | Build
Expr = Literal | Var | Compound | Choice | Comprehension


@_node
class Assign:
    target: Var
    value: Expr


@_node
class Append:
    """Appends in place, to a list that nothing else refers to yet."""

    target: Var
    value: Expr


@_node
class Evaluate:
    value: Expr


@_node
class Return:
    value: Expr


@_node
class Refuse:
    """Raises a lowering error with the message `value`."""

    value: Expr


@_node
class If:
    value: Expr
    then: Block
    otherwise: Block = ()


@_node
class For:
    """Runs over the list `value` as it was before the loop, even if `body` assigns its variable."""

    target: Var
    value: Expr
    body: Block


Stmt = Assign | Append | Evaluate | Return | Refuse | If | For
Block = tuple[Stmt, ...]


class Outline(NamedTuple):
    """What linking needs to know of a function in its final form. `digest` covers all its code but the `callees`."""

    digest: bytes
    callees: tuple[Function, ...]
    variables: frozenset[str]


@dataclass(eq=False)
class Function:
    """The builder, if any, comes before `parameters`. `unit` names its generated file, such as `aten/views`."""

    name: str
    unit: str
    parameters: tuple[Var, ...]
    result: Type
    body: Block
    comment: tuple[str, ...] = ()
    takes_builder: bool = True  # Only a function of the runtime's own specs can do without.
    outline: Outline | None = None
    lender: str = ""  # If it is in another package: `BUILT_IN`, or the name of a target that comes with popgen.


BUILT_IN = "builtin"
# Two functions are the same if they have one digest, and call the same functions.
Code = tuple[bytes, tuple[Function, ...]]


@dataclass(frozen=True)
class Tabled:
    """The rule for the operator `name` in the `table` of a pass that only Python has."""

    table: str
    name: str
    function: Function
    inputs: list[Operand]
    attributes: list[Operand]


@dataclass(frozen=True)
class Lowering:
    """A row of the table. `parameters` pairs the name of each schema argument with its type, such as `size[]?`."""

    name: str
    function: Function
    parameters: tuple[tuple[str, str], ...]
    place: tuple[str, int] = ("", 0)  # The file and the line of its rule.
    unit: str = ""  # That of its rule. The function is in another if it repeats one there.
    declared: tuple[Argument, ...] = ()  # The arguments that have a default or a fixed length.


@dataclass(frozen=True)
class Rewrite:
    """A `@rewrite` for one operator, or for `*`, in one stage. `parameters` says where a node holds each argument."""

    name: str
    operator: str
    function: Function
    parameters: str
    place: tuple[str, int]
    stage: str = "legalise"
    on: str = "illegal"
    dtypes: frozenset[DType] | None = None
    priority: int = 0
    group: str = ""
    widen: bool = False


@dataclass(frozen=True)
class BuilderFunction:
    """The rules of an IR operator. Each takes the first few of the operator's parameters, tensors as tensors."""

    operator: Operator
    shape_rule: Function | None
    shortcut: Function | None


@dataclass
class Library:
    """All that one run generates. Each unit lists its functions with callees before callers."""

    units: dict[str, list[Function]] = field(default_factory=dict)
    lowerings: list[Lowering] = field(default_factory=list)
    builders: list[BuilderFunction] = field(default_factory=list)
    prelude: list[Function] = field(default_factory=list)
    tabled: list[Tabled] = field(default_factory=list)
    python_only: set[str] = field(default_factory=set)  # The units that serve passes which C++ lacks.
    rewrites: list[Rewrite] = field(default_factory=list)
    target: dict[str, Any] | None = None  # What its `target.yaml` says.
    lendable: dict[Code, Function] = field(default_factory=dict)  # What a package that rests on this one can call.
    shipped_as: str = ""  # The name of a target whose code is generated with ours.
    # Gives the text that `make` prints of some functions, or the same from an earlier run. See `memory.Texts`.
    recall: Callable[..., Any] = lambda make, functions, *others: make()

    def rules_of_builders(self) -> tuple[list[Function], list[bool]]:
        """The shape rule and the shortcut of each builder, as those that exist and whether each does."""
        rules = [rule for one in self.builders for rule in (one.shape_rule, one.shortcut)]
        return [rule for rule in rules if rule], [rule is not None for rule in rules]

    def is_runtime(self, unit: str) -> bool:
        """Whether hand-written code, or the table of primitives, finds functions of the unit by their names."""
        return any(function.unit == unit for function in self.prelude)


_PARTS: dict[type, Callable[[Any], tuple[Expr | Stmt, ...]]] = {
    **dict.fromkeys(get_args(Compound), attrgetter("args")),
    **dict.fromkeys((Assign, Append), attrgetter("target", "value")),
    **dict.fromkeys((Evaluate, Return, Refuse), lambda node: (node.value,)),
    Choice: attrgetter("condition", "then", "otherwise"),
    Comprehension: lambda node: (node.result, *node.body),
    If: lambda node: (node.value, *node.then, *node.otherwise),
    For: lambda node: (node.target, node.value, *node.body),
}


# What tells a node from another of its kind, apart from its type and its parts.
_DETAILS: dict[type, Callable[[Any], object]] = {
    Literal: attrgetter("value"),
    Var: attrgetter("name"),
    Field: attrgetter("index"),
    Apply: attrgetter("primitive.id"),
    Build: attrgetter("operator.signature.name"),
    If: lambda node: (len(node.then), len(node.otherwise)),
    For: lambda node: len(node.body),
}


def label(node: Expr | Stmt) -> str:
    """The labels of what `walk` finds determine the code, but for the functions that it calls."""
    detail = _DETAILS.get(kind := type(node))
    type_ = _spelled(getattr(node, "type", None))
    return f"{kind.__name__} {type_} {len(getattr(node, 'args', ()))} {detail and detail(node)!r}"


_spelled = functools.lru_cache(maxsize=1024)(str)


def with_args(node: Compound, args: tuple[Expr, ...]) -> Compound:
    """As `dataclasses.replace`, which takes five times as long."""
    return type(node)(node.type, args, *[getattr(node, name) for name in node.__slots__[2:]])  # type: ignore[union-attr]


def walk(nodes: tuple[Expr | Stmt, ...], found: list[Expr | Stmt] | None = None) -> list[Expr | Stmt]:
    """Each of `nodes`, followed by all that is in it, appended to `found`."""
    found = [] if found is None else found
    for node in nodes:
        found.append(node)
        if parts := _PARTS.get(type(node)):
            walk(parts(node), found)
    return found
