"""The narrow interface through which the tracer builds a graph, with its Python implementation."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from popgen._fields import Fields
from popgen.errors import LoweringError
from popgen.generated import prelude
from popgen.ir import sizes
from popgen.ir.builder import Builder, MetaKernel
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Program, Value
from popgen.ir.signature import Signature
from popgen.ir.sizes import HUGE, Size

_SCALARS = frozenset({bool, int, float, complex, sizes.Sym, Value})
# Most arguments are of the very type that a spec takes, and need no rule.
_TYPES = {"tensor": Value, "bool": bool, "float": float, "string": str, "dtype": DType}
_EXACT = {(kind + mark, type_) for kind, type_ in _TYPES.items() for mark in ("", "?")}


class Lowering(Fields):
    """A row of the generated table. `parameters` pairs each schema argument that the function takes with its type."""

    module: str
    function: str
    parameters: tuple[tuple[str, str], ...]


class Backend:
    """Owns a graph and its sizes while it is traced.

    Values, symbolic sizes and subgraphs are handles. A caller may read `dtype` and `shape` of a value, and `example`,
    `low`, `high` and `str()` of a size; equal handles compare and hash alike. All else goes through these methods.
    """

    def __init__(self, default_float: DType = DType.float32, packages: Sequence[str] = ()) -> None:
        """`packages` hold code generated from a user's specs. Their rules replace ours, and later ones win."""
        self._adopt(Builder())
        self._ir.default_float = default_float
        self._functions: dict[str, Callable[..., Any]] = {}
        self.lowerings: Mapping[str, Lowering] = load_table(packages)

    def _adopt(self, ir: Builder) -> None:
        """Build on `ir`, and offer those of its methods that a caller may use as they are."""
        self._ir = ir
        self.input, self.constant, self.tensor = ir.input, ir.constant, ir.tensor
        self.wrap, self.item, self.set_differentiating = ir.wrap, ir.item, ir.set_differentiating
        self.open_graph, self.reopen_graph, self.close_graph = ir.open_graph, ir.reopen_graph, ir.close_graph
        self.begin_loop, self.begin_gradient = ir.begin_loop, ir.begin_gradient

    def lower(
        self, name: str, arguments: Sequence[Any], origin: int = -1, meta_kernel: MetaKernel | None = None
    ) -> tuple[Any, list[tuple[int, Value]]]:
        """Lower one call of `lowerings[name]`, such as `aten::add.Tensor` or `inverse:aten::slice.Tensor`.

        A number may stand for a tensor. Returns what the schema does (a value, or a tuple or list of values), and
        the writes that the spec states, as (position in `arguments`, new value).
        """
        if (lowering := self.lowerings.get(name)) is None:
            raise LoweringError(f"there is no spec for {name}")
        parameters = lowering.parameters
        if len(arguments) != len(parameters):
            raise LoweringError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        if name not in self._functions:
            self._functions[name] = getattr(importlib.import_module(lowering.module), lowering.function)
        ir, depth, differentiating = self._ir, self._ir.depth, self._ir.differentiating
        ir.origin, ir.meta_kernel, ir.writes = origin, meta_kernel, []
        pairs = zip(parameters, arguments, strict=True)
        given = [x if (kind, type(x)) in _EXACT else self._argument(key, kind, x) for (key, kind), x in pairs]
        try:
            return self._functions[name](ir, *given), ir.writes
        finally:
            ir.differentiating, ir.meta_kernel = differentiating, None
            while ir.depth > depth:
                ir.close_graph([])

    def _argument(self, parameter: str, kind: str, value: Any) -> Any:
        """`kind` is a type of the spec language, with `?` for an optional and `[]` for a list: `tensor?[]`."""
        if type(value) is int and kind in ("int", "size", "scalar"):
            return sizes.fits(value)
        if kind[-1] == "?":
            return None if value is None else self._argument(parameter, kind[:-1], value)
        if kind[-1] == "]":
            if isinstance(value, list | tuple):
                return [self._argument(parameter, kind[:-2], item) for item in value]
        elif (kind, type(value)) in _EXACT:
            return value
        elif type(value) in _SCALARS and (accepted := prelude.accepted(self._ir, kind, sizes.fits(value))) is not None:
            return accepted
        raise LoweringError(f"the argument `{parameter}` must be of type {kind}")

    def weight(self, name: str, dtype: DType, shape: Sequence[Size]) -> Value:
        return self._ir.weight(name, dtype, shape)

    def symbol(self, name: str, example: int | None, low: int = 0, high: int = HUGE) -> Size:
        return self._ir.symbol(name, example, low, high)

    def size(self, function: str, a: Size, b: Size) -> Size:
        """add, sub, mul, floordiv, mod, min or max; or equal, less or less_equal, which give 0 or 1."""
        size: Size = sizes.RULES.applied(function, [a, b])
        return size

    def check(self, condition: Size, message: str, origin: int = -1) -> None:
        """Record an assumption: a run in which `condition` is 0 fails."""
        self._ir.origin = origin
        self._ir.check(condition, message)

    def join_branches(
        self, flag: Value, then: Graph, otherwise: Graph, origin: int = -1, taken: bool | None = None
    ) -> list[Value]:
        self._ir.origin = origin
        return self._ir.join_branches(flag, then, otherwise, taken)

    def end_loop(
        self,
        count: Size | None,
        going: Sequence[Value],
        first: Sequence[Value],
        last: Sequence[Value],
        stacked: Sequence[Value] = (),
        origin: int = -1,
        joined: Sequence[tuple[Value, int]] = (),
    ) -> list[Value]:
        """See `Builder.end_loop`."""
        self._ir.origin = origin
        return self._ir.end_loop(count, list(going), list(first), list(last), list(stacked), joined)

    def set_reached(self, is_reached: bool) -> None:
        self._ir.is_reached = is_reached

    def set_torch_release(self, release: int) -> None:
        """The release of PyTorch whose gradients the lowerings give, as 214 for 2.14."""
        self._ir.torch_release = release

    def end_gradient(
        self,
        outputs: Sequence[Value],
        arguments: Sequence[Value | None],
        gradients: Sequence[Value | None],
        origin: int = -1,
    ) -> list[Value]:
        self._ir.origin = origin
        return self._ir.end_gradient(list(outputs), arguments, gradients)

    def finish(self, outputs: Sequence[Value]) -> Program:
        """Hand over the program. The caller fills in its origins, its output names and the data of its weights."""
        self._ir.graph.outputs = list(outputs)
        return self._ir.program


def load_operators(packages: Sequence[str]) -> dict[str, Signature]:
    """The operators that the YAML files of a user's packages define."""
    names = (f"{package}.operators" for package in packages)
    modules = [importlib.import_module(name) for name in names if importlib.util.find_spec(name)]
    return {name: signature for module in modules for name, signature in module.OPERATORS.items()}


class _Table(Mapping[str, Lowering]):
    """Makes a row when it is first asked for. A model needs a few dozen of them."""

    def __init__(self, packages: Sequence[str]) -> None:
        self._rows = {package: importlib.import_module(f"{package}.table").LOWERINGS for package in packages}
        self._packages = dict[str, str]()
        for package, rows in self._rows.items():
            self._packages |= dict.fromkeys(rows, package)
        self._made: dict[str, Lowering] = {}

    def __getitem__(self, name: str) -> Lowering:
        if name not in self._made:
            row = self._rows[package := self._packages[name]][name]
            # A target's own template may give the three parts as a tuple.
            module, function, parameters = _parsed_row(*row.split()) if isinstance(row, str) else row
            self._made[name] = Lowering(f"{package}.{module}", function, parameters)
        return self._made[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._made.get(name) or (self[name] if name in self._packages else default)

    def __contains__(self, name: object) -> bool:
        return name in self._packages

    def __iter__(self) -> Iterator[str]:
        return iter(self._packages)

    def __len__(self) -> int:
        return len(self._packages)


def _parsed_row(module: str, function: str, *parameters: str) -> tuple[str, str, Any]:
    return module, function, tuple(tuple(parameter.split(":")) for parameter in parameters)


def load_table(packages: Sequence[str] = ()) -> Mapping[str, Lowering]:
    return _Table(("popgen.generated", *packages))
