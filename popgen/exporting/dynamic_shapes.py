"""Reads `dynamic_shapes` and `dynamic_axes`, as PyTorch's exporters write them, into the axes of each input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from popgen._spelling import suggestion
from popgen.errors import PopgenError
from popgen.exporting.arguments import Arguments, Path
from popgen.onnx_writer.wire import check_name
from popgen.trace.model import objects, structure
from popgen.trace.request import Axis, Input, Ranges


def inputs_of(call: Arguments, names: list[str], dynamic_shapes: Any, dynamic_axes: Any) -> tuple[list[Input], Ranges]:
    """The inputs of the graph, and the bounds that are declared for their axes."""
    if dynamic_shapes is not None and dynamic_axes:
        raise PopgenError("Give either `dynamic_shapes` or `dynamic_axes`, not both.")
    if not isinstance(dynamic_axes, Mapping | None):
        raise PopgenError('`dynamic_axes` must be a dict such as {"x": {0: "batch"}}.')
    wishes = _by_leaf(call, dynamic_shapes)
    chosen = [i for i, leaf in enumerate(call.leaves) if isinstance(leaf, torch.Tensor) or wishes.get(i)]
    inputs: list[Input] = []
    ranges: Ranges = {}
    for leaf, name in zip(chosen, call.names_for(chosen, names), strict=True):
        if dynamic_axes and name in dynamic_axes:
            wishes[leaf] = _from_dynamic_axes(name, dynamic_axes[name])
        inputs.append(Input(leaf, name, _axes_of(name, call.leaves[leaf], wishes.get(leaf), ranges)))
    return reconciled(inputs, call.leaves), ranges


def _by_leaf(call: Arguments, shapes: Any) -> dict[int, Any]:
    """What `dynamic_shapes` says of each leaf."""
    if shapes is None:
        return {}
    if hasattr(shapes, "dynamic_shapes"):  # `ShapesCollection` and `AdditionalInputs`
        shapes = shapes.dynamic_shapes(call.model, call.args, call.kwargs)
    leaves = {path: index for index, path in enumerate(call.paths)}
    branches: dict[Path, list[Any]] = {}
    for name, value in (call.bound | call.extra).items():
        _branches(structure.flatten(value, []), (name,), branches)
    wishes: dict[int, Any] = {}

    def visit(path: Path, wish: Any) -> None:
        where = "dynamic_shapes" + "".join(f"[{key!r}]" for key in path)
        if path in leaves:
            leaf = call.leaves[leaves[path]]
            if isinstance(leaf, torch.Tensor) or (type(leaf) is int and _is_dynamic(wish)):
                wishes[leaves[path]] = wish
            elif wish and _is_dynamic(wish):
                raise PopgenError(f"{where} describes a {type(leaf).__name__}, which has no dynamic sizes.")
        elif wish is not None:
            for key, part in _by_key(where, wish, branches[path]).items():
                visit((*path, key), part)

    for name, wish in _by_parameter(call, shapes).items():
        visit((name,), wish)
    return wishes


def _by_parameter(call: Arguments, shapes: Any) -> dict[str, Any]:
    """One entry for each parameter but `**kwargs`, and one for each item of that.

    In `torch.export`, `*args` and `**kwargs` are one entry each. Here their items may also stand on their own.
    """
    if isinstance(shapes, Mapping):
        found = _from_dict(call, shapes)
    elif isinstance(shapes, list | tuple):
        found = _from_tuple(call, list(shapes))
    else:
        raise PopgenError('`dynamic_shapes` must be a tuple or a dict, such as ({0: "batch"},).')
    if call.stars in found and call.stars not in call.extra:
        found |= _by_key(f"dynamic_shapes[{call.stars!r}]", found.pop(call.stars) or {}, list(call.extra))
    return found


def _from_dict(call: Arguments, shapes: Mapping[Any, Any]) -> dict[str, Any]:
    """A parameter that the call leaves out may have an empty entry."""
    omitted = set(call.parameters) - set(call.bound)
    given = {name: wish for name, wish in shapes.items() if wish or name not in omitted}
    return _by_key("dynamic_shapes", given, [*call.bound, *call.extra])


def _from_tuple(call: Arguments, entries: list[Any]) -> dict[str, Any]:
    one_each = [*(name for name in call.bound if name != call.stars), *call.extra]
    if call.star and _spells_out_star(call, entries, one_each):
        start = one_each.index(call.star)
        items = slice(start, start + len(call.bound[call.star]))
        entries[items] = [entries[items]]
    return _by_key("dynamic_shapes", entries, list(call.bound) if _groups_stars(call, entries) else one_each)


def _spells_out_star(call: Arguments, entries: list[Any], one_each: list[str]) -> bool:
    """Whether each item of `*args` has an entry of its own. A sequence of sizes describes a tensor, not a group."""
    at, count = one_each.index(call.star), len(call.bound[call.star])
    first = entries[at] if at < len(entries) else None
    could_be_group = isinstance(first, list | tuple) and len(first) == count and not any(map(_is_size, first))
    if could_be_group and len(entries) <= len(one_each):
        return False
    other_parameters = len(one_each) - len(call.extra) - 1
    return len(entries) >= other_parameters + count


def _groups_stars(call: Arguments, entries: list[Any]) -> bool:
    """Whether the last entry is a dict for all of `**kwargs`."""
    if not call.extra or len(entries) != len(call.bound):
        return False
    return isinstance(entries[-1], Mapping) and set(entries[-1]) <= set(call.extra)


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
        if not objects.attributes(wish) or _is_size(wish):
            raise PopgenError(f"{where} is {wish!r}, but must have an entry for each of {listed}.")
        wish = objects.attributes(wish)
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


def _from_dynamic_axes(name: str, axes: Any) -> Any:
    """An entry of `dynamic_axes`, as `dynamic_shapes` would have it."""
    if isinstance(axes, list | tuple):
        return {axis: f"{name}_dim_{axis}".replace("-", "last") for axis in axes}
    return axes


def _axes_of(name: str, example: Any, wish: Any, ranges: Ranges) -> dict[int, Axis]:
    """The dynamic axes of one input. Their declared bounds are added to `ranges`."""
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
            check_name(title := size if isinstance(size, str) else size.__name__, "the name of a dynamic size")
            axes[index] = Axis(title)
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
