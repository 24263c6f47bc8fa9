"""Turns the example arguments into the graph's inputs, each with its name and its dynamic axes."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from popgen._spelling import suggestion
from popgen.errors import PopgenError
from popgen.exporting.ranges import Ranges
from popgen.trace import structure
from popgen.trace.capture import Axis, Input

Path = tuple[Any, ...]


class Arguments:
    """The leaves of `(args, kwargs)`. Their `paths` start with the name of the parameter that takes them."""

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._call = model, args, kwargs
        self.leaves: list[Any] = []
        self.ranges: Ranges = {}  # `inputs` fills it.
        try:
            self.tree = structure.flatten((args, kwargs), self.leaves)
        except ValueError as error:
            raise PopgenError(f"The arguments cannot be flattened: {error}.") from None
        signature = _signature(model)
        try:
            self._bound = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise PopgenError(f"The arguments do not fit the model's signature {signature}: {error}.") from None
        kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
        self._star = next((name for name in self._bound if kinds[name] is inspect.Parameter.VAR_POSITIONAL), None)
        self._stars = next((name for name in self._bound if kinds[name] is inspect.Parameter.VAR_KEYWORD), None)
        self._parameters = list(kinds)
        heads: list[Path] = []
        for name, value in self._bound.items():
            heads += [(name, index) for index in range(len(value))] if name == self._star else [(name,)]
        self.paths: list[Path] = [
            (*(path[1:2] if path[0] else heads[path[1]]), *path[2:]) for path in self.tree.paths()
        ]

    def inputs(self, names: list[str], dynamic_shapes: Any, dynamic_axes: Any) -> list[Input]:
        if dynamic_shapes is not None and dynamic_axes:
            raise PopgenError("Give either `dynamic_shapes` or `dynamic_axes`, not both.")
        if not isinstance(dynamic_axes, Mapping | None):
            raise PopgenError('`dynamic_axes` must be a dict such as {"x": {0: "batch"}}.')
        wishes = self._wishes(dynamic_shapes)
        chosen = [i for i, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor) or wishes.get(i)]
        if len(names) > len(chosen):
            raise PopgenError(f"`input_names` has {len(names)} names, but the model has only {len(chosen)} inputs.")
        names = list(names)
        for leaf in chosen[len(names) :]:
            name = re.sub(r"\W", "_", "_".join(map(str, self.paths[leaf])))
            while name in names:
                name += "_"
            names.append(name)
        for leaf, name in zip(chosen, names, strict=True):
            if dynamic_axes and name in dynamic_axes:
                wishes[leaf] = _legacy_axes(name, dynamic_axes[name])
        inputs = [
            Input(i, name, _axes(name, self.leaves[i], wishes.get(i), self.ranges))
            for i, name in zip(chosen, names, strict=True)
        ]
        return reconciled(inputs, self.leaves)

    def _wishes(self, shapes: Any) -> dict[int, Any]:
        """What `dynamic_shapes` says of each leaf."""
        if shapes is None:
            return {}
        if hasattr(shapes, "dynamic_shapes"):  # `ShapesCollection` and `AdditionalInputs`
            shapes = shapes.dynamic_shapes(*self._call)
        leaves = {path: index for index, path in enumerate(self.paths)}
        branches: dict[Path, list[Any]] = {}
        for root in (self._bound | self._bound.get(self._stars or "", {})).items():
            _branches(structure.flatten(root[1], []), (root[0],), branches)
        wishes: dict[int, Any] = {}

        def visit(path: Path, wish: Any) -> None:
            where = "dynamic_shapes" + "".join(f"[{key!r}]" for key in path)
            if path in leaves:
                leaf = self.leaves[leaves[path]]
                if isinstance(leaf, torch.Tensor) or (type(leaf) is int and _is_dynamic(wish)):
                    wishes[leaves[path]] = wish
                elif wish and _is_dynamic(wish):
                    raise PopgenError(f"{where} describes a {type(leaf).__name__}, which has no dynamic sizes.")
            elif wish is not None:
                for key, part in _by_key(where, wish, branches[path]).items():
                    visit((*path, key), part)

        for name, wish in self._by_parameter(shapes).items():
            visit((name,), wish)
        return wishes

    def _by_parameter(self, shapes: Any) -> dict[str, Any]:
        """As in `torch.export`, `*args` and `**kwargs` are one entry each. Their items may also stand on their own."""
        extra = list(self._bound.get(self._stars or "", ()))
        named = [name for name in self._bound if name != self._stars]
        if isinstance(shapes, Mapping):
            shapes = {
                name: wish
                for name, wish in shapes.items()
                if wish or name not in set(self._parameters) - set(self._bound)
            }
            found = _by_key("dynamic_shapes", shapes, [*self._bound, *extra])
        elif not isinstance(shapes, list | tuple):
            raise PopgenError('`dynamic_shapes` must be a tuple or a dict, such as ({0: "batch"},).')
        else:
            entries = list(shapes)
            if self._star:
                at, count = named.index(self._star), len(self._bound[self._star])
                group: Any = entries[at] if at < len(entries) else None
                nested = (
                    isinstance(group, list | tuple) and len(group) == count and len(entries) <= len(named) + len(extra)
                )
                if not (nested and not any(map(_is_size, group))) and len(entries) >= len(named) + count - 1:
                    entries[at : at + count] = [entries[at : at + count]]
            whole = (
                len(entries) == len(self._bound)
                and extra
                and isinstance(entries[-1], Mapping)
                and set(entries[-1]) <= set(extra)
            )
            found = _by_key("dynamic_shapes", entries, list(self._bound) if whole else named + extra)
        if self._stars in found and self._stars not in extra:
            found |= _by_key(f"dynamic_shapes[{self._stars!r}]", found.pop(self._stars) or {}, extra)
        return found


def _signature(model: Any) -> inspect.Signature:
    function = getattr(model, "_orig_mod", model)
    try:
        return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


def _branches(tree: structure.Tree, path: Path, found: dict[Path, list[Any]]) -> None:
    found[path] = tree.keys
    for key, child in zip(tree.keys, tree.children, strict=True):
        _branches(child, (*path, key), found)


def _by_key(where: str, wish: Any, keys: list[Any]) -> dict[Any, Any]:
    listed = ", ".join(f"`{key}`" for key in keys) or "nothing"
    if isinstance(wish, list | tuple):
        if len(wish) != len(keys):
            raise PopgenError(f"{where} has {len(wish)} entries, but needs {len(keys)}, for {listed}.")
        return dict(zip(keys, wish, strict=True))
    if not isinstance(wish, Mapping):
        if not structure.attributes(wish) or _is_size(wish):
            raise PopgenError(f"{where} is {wish!r}, but must have an entry for each of {listed}.")
        wish = structure.attributes(wish)
    for key in wish:
        if key not in keys:
            raise PopgenError(
                f"{where} names `{key}`, but there is only {listed}.{suggestion(str(key), map(str, keys))}"
            )
    return dict(wish)


def _is_size(wish: Any) -> bool:
    return isinstance(wish, str | int | torch.export.Dim | type(torch.export.Dim.AUTO))


def _hint(wish: Any) -> str | None:
    return wish.type.name if isinstance(wish, type(torch.export.Dim.AUTO)) else None


def _is_dynamic(wish: Any) -> bool:
    return wish is not None and not isinstance(wish, int) and _hint(wish) != "STATIC"


def _legacy_axes(name: str, axes: Any) -> Any:
    if isinstance(axes, list | tuple):
        return {axis: f"{name}_dim_{axis}".replace("-", "last") for axis in axes}
    return axes


def _axes(name: str, example: Any, wish: Any, ranges: Ranges) -> dict[int, Axis]:
    if not isinstance(example, torch.Tensor):
        return {0: Axis(name)}
    if wish is None:
        return {}
    rank = example.dim()
    if isinstance(wish, list | tuple) and len(wish) == rank:
        wish = dict(enumerate(wish))
    if not isinstance(wish, Mapping):
        raise PopgenError(
            f'The input `{name}` has {rank} axes, which {wish!r} does not describe. Write {{0: "batch"}}.'
        )
    axes: dict[int, Axis] = {}
    for index, size in wish.items():
        if type(index) is not int or not -rank <= index < rank:
            raise PopgenError(f"The input `{name}` has {rank} axes, so it has no axis {index!r}.")
        index %= rank
        where, length = f"Axis {index} of the input `{name}`", example.shape[index]
        if size is not None and (not _is_size(size) or size == ""):
            raise PopgenError(f"{where} must be a name, a `torch.export.Dim` or None, not {size!r}.")
        low, high = (size, size) if isinstance(size, int) else (getattr(size, "min", None), getattr(size, "max", None))
        if length < (low or 0) or (isinstance(high, int) and length > high):
            span = f"from {low or 0} to {high}" if isinstance(high, int) else f"at least {low}"
            raise PopgenError(f"{where} is {length} in the example, but is declared as {low if low == high else span}.")
        if not _is_dynamic(size):
            continue
        if index in axes:
            raise PopgenError(f"{where} is described twice.")
        ranges[name, index] = low or 0, high if isinstance(high, int) else None
        if hint := _hint(size):
            axes[index] = Axis(f"{name}_dim_{index}", automatic=hint == "AUTO")
        elif hasattr(size, "root"):
            axes[index] = Axis(size.root.__name__, size.fn(1) - size.fn(0), size.fn(0))
        else:
            axes[index] = Axis(size if isinstance(size, str) else size.__name__)
    return axes


def reconciled(inputs: list[Input], leaves: Sequence[Any]) -> list[Input]:
    """Hold axes of one name to one size. A derived size whose root is no axis becomes a size of its own."""
    seen: dict[str, tuple[int, str]] = {}
    tensors = [one for one in inputs if isinstance(leaves[one.leaf], torch.Tensor)]
    whole = {axis.name for one in tensors for axis in one.axes.values() if (axis.scale, axis.offset) == (1, 0)}
    for leaf, name, axes in tensors:
        for index, axis in axes.items():
            length, where = leaves[leaf].shape[index], f"axis {index} of `{name}`"
            root, rest = divmod(length - axis.offset, axis.scale)
            if rest or root < 0:
                raise PopgenError(f"The size of {where} is {length}, which is not {axis}.")
            first, there = seen.setdefault(axis.name, (root, where))
            if first != root:
                raise PopgenError(f"The dynamic size `{axis.name}` is {first} by {there}, but {root} by {where}.")
            if axis.name not in whole:
                axes[index] = Axis(f"({axis})")
    return inputs
