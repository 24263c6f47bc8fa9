"""Finds the sizes and checks that depend on data, which StableHLO cannot work out from the inputs' sizes."""

from __future__ import annotations

from popgen.targets import Graph, Node, Size

_SIZES = (
    "a size here depends on data or on arithmetic in floats, but in StableHLO each is an integer formula of the "
    "inputs' sizes. Keep the size and mask the elements, as `torch.where(mask, x, 0)` does, or use `//`.\n"
    "See docs/tasks/stablehlo.md#what-is-refused"
)


def depends_on_data(size: Size | int) -> bool:
    """Whether a size needs more than the sizes of the main graph's inputs, which alone have names."""
    return isinstance(size, Size) and any(
        one.axis is None or not (one.source and one.source.name) for one in size.symbols()
    )


def unsure_divisors(node: Node) -> list[Size]:
    """The sizes that a `size_tensor` or the count of a loop divides by, and that may be 0."""
    sizes = node.attributes["values"] if node.op == "size_tensor" else [node.attributes.get("count")]
    reached = [size for size in sizes if isinstance(size, Size)]
    for size in reached:
        reached += [one for one in size.operands if isinstance(one, Size) and one not in reached]
    divisors = (size.operands[1] for size in reached if size.op in ("floordiv", "mod"))
    return [size for size in divisors if isinstance(size, Size) and (size.low or 0) < 1]


def checks_of_a_run(graph: Graph) -> dict[Node, str]:
    """The checks that no `@shape_assertion` can make, each with its message and the user's line."""
    asserted = {one for one in graph.nodes if one.op == "check" and not depends_on_data(one.attributes["condition"])}
    found = {}
    for node in graph.walk():
        if (node.op in ("check", "checked") and node not in asserted) or unsure_divisors(node):
            message, at = node.attributes.get("message", "no integer is divided by 0"), node.source
            found[node] = f"{message} ({at.file}:{at.line})" if at.file else message
    return found


def check(graph: Graph) -> None:
    fine: set[Size | int] = set()
    for node in graph.walk():
        sizes = {size for value in node.outputs for size in value.shape} - fine
        if any(map(depends_on_data, sizes)):
            raise node.refusal(_SIZES)
        fine |= sizes
