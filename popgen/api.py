"""What a spec file registers its rules with. `docs/reference/spec-language.md` describes the language."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, Unpack, cast

from popgen._registry import CURRENT, OperatorName, caller, current, register
from popgen.errors import PopgenError
from popgen.ir.dtypes import DType

__all__ = [
    "DType",
    "Scalar",
    "Size",
    "Tensor",
    "Truth",
    "convert",
    "definition",
    "expand",
    "forward",
    "generate",
    "gradient",
    "inverse",
    "require",
    "rewrite",
    "shape_rule",
    "shortcut",
    "simplify",
    "spec",
    "write",
]

# A PopTorch script that Python runs is a program of its own, and this is its entry point.
_SCRIPT_RUNNER = "popgen.codegen.driver:generate"

_Function: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=_Function)


class Tensor:
    """In a spec, a value of the graph. It has a shape and a dtype, but no data."""

    shape: list[Size]
    rank: int
    dtype: DType

    if TYPE_CHECKING:

        def _binary(self, other: Any) -> Tensor: ...
        def _unary(self) -> Tensor: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _binary
        __pow__ = __rpow__ = __matmul__ = __and__ = __or__ = __xor__ = __lt__ = __le__ = __gt__ = __ge__ = _binary
        __neg__ = __invert__ = __abs__ = _unary


class Size:
    """In a spec, an integer that may depend on dynamic sizes."""


class Truth:
    """In a spec, a bool that may depend on dynamic sizes."""


class Scalar:
    """In a spec, a bool, int, float or complex number, whose value may be known only when the graph runs."""


class _Options(TypedDict, total=False):
    promote: str
    operands: Sequence[str]
    widen: bool
    shape: _Function
    schema: str


class _RewriteOptions(TypedDict, total=False):
    on: str
    dtypes: str | DType | Sequence[str | DType]
    stage: str | Sequence[str]
    priority: int
    group: str
    widen: bool


def _poptorch_keywords(**ours: str) -> Callable[[_F], _F]:
    """Accept PopTorch's name for a parameter as well as ours."""

    def decorate(function: _F) -> _F:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            for theirs, name in ours.items():
                if theirs in keywords:
                    if name in keywords:
                        raise TypeError(f"`{theirs}` is another name for `{name}`; give one of them")
                    keywords[name] = keywords.pop(theirs)
            return function(*arguments, **keywords)

        return cast(_F, call)

    return decorate


@_poptorch_keywords(aten="name", popop="operator", swizzles="order")
def convert(
    name: str, arity: int, operator: str | None = None, order: Sequence[int] | None = None, **options: Unpack[_Options]
) -> None:
    """Pass the first `arity` arguments of `name` to an IR operator. `order` lists the argument for each operand."""
    order = list(order) if isinstance(order, range) else order
    register("convert", [name], None, {"arity": arity, "operator": operator, "order": order, **options})


@_poptorch_keywords(aten="name", fn="expression")
def expand(name: str, expression: _Function, **options: Unpack[_Options]) -> None:
    """Lower `name` by an expression. A bare `op.<name>` takes as many arguments as that operator needs."""
    if isinstance(expression, OperatorName):
        register("convert", [name], None, {"operator": expression.name, **options})
    else:
        register("spec", [name], expression, dict(options))


@_poptorch_keywords(source="name", dest="other")
def forward(name: str, other: str, *, schema: str | None = None) -> None:
    """Lower `name` by the rule of `other`."""
    register("forward", [name], None, {"other": other} | ({"schema": schema} if schema else {}))


@_poptorch_keywords(name="operator", fn="expression")
def simplify(operator: str, expression: _Function) -> None:
    """Build the IR's `operator` wherever a spec builds `expression`."""
    register("simplify", [operator], expression, {})


def _decorator(kind: str, names: Sequence[Any], options: dict[str, Any]) -> Callable[[_F], _F]:
    rule = register(kind, names, None, options)

    def decorate(function: _F) -> _F:
        rule.attach(function)
        return function

    return decorate


def spec(*names: str, **options: Unpack[_Options]) -> Callable[[_F], _F]:
    """Lower each of `names` by the decorated function."""
    return _decorator("spec", names, dict(options))


def inverse(*names: str) -> Callable[[_F], _F]:
    """The decorated function writes a changed view back into its base."""
    return _decorator("inverse", names, {})


def gradient(*targets: str | _Function) -> Callable[[_F], _F]:
    """The decorated function gives the gradient of an `op.<name>`, of a spec or helper, or of an aten operator."""
    return _decorator("gradient", targets, {})


def rewrite(*operators: str | _Function, **options: Unpack[_RewriteOptions]) -> Callable[[_F], _F]:
    """The decorated function gives what replaces a node of each `op.<name>`, or None to decline."""
    return _decorator("rewrite", operators, dict(options))


def shape_rule(*operators: str) -> Callable[[_F], _F]:
    """The decorated function checks the operands of IR operators, and gives the sizes of their outputs."""
    return _decorator("shape_rule", operators, {})


def shortcut(*operators: str) -> Callable[[_F], _F]:
    """The decorated function gives a tensor to use instead of building a node, or None to build it."""
    return _decorator("shortcut", operators, {})


def definition(name: str) -> Callable[[_F], _F]:
    """Make `op.<name>` call the decorated function, in the other spec files that are generated with this one."""
    return _decorator("definition", [name], {})


@_poptorch_keywords(global_symbols="scope")
def generate(script: str, namespace: str, filename: str, scope: dict[str, Any] | None = None) -> None:
    """The last line of a script for PopTorch's popgen: write the script's rules to the C++ file `filename`.

    `script` and `namespace` are PopTorch's labels for the file and for its aten symbols. Ours need neither.
    """
    current().output = Path(filename)
    if CURRENT.get():
        return
    try:
        pkgutil.resolve_name(_SCRIPT_RUNNER)([(scope or caller().f_globals)["__file__"]])
    except PopgenError as error:
        raise SystemExit(str(error)) from None


def require(condition: object, message: str) -> None:
    """Refuse the call with `message` unless `condition` holds."""
    raise TypeError("`require` has a meaning only inside a rule")


def write(argument: Any, value: Any) -> None:
    """State that the operator writes `value` into `argument`."""
    raise TypeError("`write` has a meaning only inside a rule")
