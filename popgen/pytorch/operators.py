"""What the tracer reads from the schema of an overload."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import torch

from popgen.pytorch import private

# These composite operators can return their argument, or a view of it, though their schemas do not say so.
_UNDECLARED_VIEWS = frozenset(
    {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", "type_as", "to_dense", "conj_physical"}
    | {"atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "meshgrid", "cartesian_prod", "einsum"}
    | {"sum_to_size", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes", "_unsafe_view", "histogramdd"}
)
# These give singular vectors or eigenvectors, of which a graph may pick other valid ones than PyTorch does.
FACTORISATIONS = frozenset(
    {"aten::svd.default", "aten::linalg_svd.default", "aten::_linalg_svd.default", "prims::svd.default"}
    | {"aten::linalg_eigh.default", "aten::_linalg_eigh.default"}
)
# A schema gives a default dtype by its number. These are the ones in use.
_NUMBERED = {4: torch.int64, 6: torch.float32}


class Operator:
    """An overload. `name` is its key among the lowerings, and `family` its name without namespace and overload."""

    def __init__(self, overload: Any) -> None:
        schema = overload._schema
        self.overload, self.schema = overload, schema
        self.name = f"{schema.name}.{schema.overload_name or 'default'}"
        self.namespace, _, short = schema.name.partition("::")
        self.family: str = short if self.namespace == "aten" else schema.name
        arguments = schema.arguments
        self.names: list[str] = [argument.name for argument in arguments]
        self.positions = {name: position for position, name in enumerate(self.names)}
        self.positional = sum(not argument.kwarg_only for argument in arguments)
        self.defaults = [_default(argument) for argument in arguments]
        self.optional = [argument.has_default_value() for argument in arguments]
        self.lengths: list[int] = [argument.N or 0 for argument in arguments]
        self.written = [
            i for i, argument in enumerate(arguments) if argument.alias_info and argument.alias_info.is_write
        ]
        self.outs = [position for position in self.written if arguments[position].is_out]
        self.in_place = self.written[:1] == [0] and (short.startswith("__i") or short.endswith("_"))
        self.returns = len(schema.returns)
        aliases = any(result.alias_info for result in schema.returns)
        self.is_view = aliases and not self.written
        self.may_be_view = self.family in _UNDECLARED_VIEWS and not self.written
        self.is_foreach = self.family.startswith("_foreach_")
        self.tags = frozenset(tag.name for tag in overload.tags)
        self.is_random = "nondeterministic_seeded" in self.tags

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> list[Any]:
        """All arguments in the schema's order, with defaults filled in."""
        bound = [*args, *self.defaults[len(args) :]]
        if kwargs:
            for name, argument in kwargs.items():
                bound[self.positions[name]] = argument
        return bound

    def unbind(self, bound: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """The inverse of `bind`."""
        count = self.positional
        return bound[:count], dict(zip(self.names[count:], bound[count:], strict=True))

    def argument(self, bound: Sequence[Any], name: str) -> Any:
        """The argument of this name, or None where the schema has none."""
        return bound[self.positions[name]] if name in self.positions else None

    @cached_property
    def functional(self) -> Operator | None:
        """The overload that returns what this in-place or `out=` variant writes."""
        short = self.schema.name.partition("::")[2]
        if self.in_place:
            short = "__" + short[3:] if short.startswith("__i") else short[:-1]
        elif not self.outs:
            return None
        wanted = self._inputs()
        namespace = getattr(torch.ops, self.namespace)
        for packet in filter(None, (getattr(namespace, name, None) for name in (f"{short}_functional", short))):
            for other in (operator(getattr(packet, name)) for name in packet.overloads()):
                kept = other._inputs()
                # A factory's `out=` variant takes its dtype and placement from `out`.
                rest = set(other.names[len(wanted) :]) - {"dtype", "layout", "device", "pin_memory"}
                if not other.written and kept[: len(wanted)] == wanted and not rest and _dispatches(other):
                    return other
        return None

    def _inputs(self) -> list[str]:
        return [str(argument.type) for argument in self.schema.arguments if not argument.is_out]


def _dispatches(candidate: Operator) -> bool:
    """TorchScript adds overloads of its own, which have no kernel."""
    return bool(private.has_kernel(candidate.overload.name()))


def _default(argument: Any) -> Any:
    default = argument.default_value
    if default is None:
        return None
    kind = str(argument.real_type)
    if "ScalarType" in kind and default in _NUMBERED:
        return _NUMBERED[default]
    if "MemoryFormat" in kind:
        return torch.preserve_format if default else torch.contiguous_format
    return torch.strided if "Layout" in kind else default


@cache
def operator(overload: Any) -> Operator:
    return Operator(overload)


@cache
def aten(name: str) -> Operator:
    """The aten overload `add.Tensor`, or `relu` for `relu.default`."""
    family, _, overload = name.partition(".")
    return operator(getattr(getattr(torch.ops.aten, family), overload or "default"))
