"""Runs one piece of work on both back ends, and describes all that each of them made."""

from collections.abc import Callable, Sequence
from typing import Any

from popgen import native
from popgen.errors import LoweringError
from popgen.ir.backend import Backend
from popgen.ir.graph import Graph, Program, Value


def described(program: Program, results: Any) -> list[str]:
    """Every field that a pass could read, with values numbered in the order of their appearance."""
    numbers: dict[Value, int] = {}

    def show(item: Any) -> str:
        if isinstance(item, Value):
            number = numbers.setdefault(item, len(numbers))
            return f"%{number}({item.name!r} {item.dtype}{item.shape} {item.data} weak={item.weak})"
        if isinstance(item, Graph):
            return "\n".join(["{", *lines(item), "}"])
        if isinstance(item, list | tuple):
            return f"{type(item).__name__}({', '.join(map(show, item))})"
        return repr(item)

    def lines(graph: Graph) -> list[str]:
        assert all(value.node is node for node in graph.nodes for value in node.outputs)
        nodes = [[node.op, node.origin, node.inputs, [*node.attributes.items()], node.outputs] for node in graph.nodes]
        return list(map(show, [graph.inputs, *nodes, graph.outputs]))

    atoms = [[x.kind, x.name, x.operands, x.low, x.high, x.example, x.source, x.axis] for x in program.sizes.atoms]
    return [*map(show, results), *lines(program.graph), *map(show, [*atoms, *program.sizes.polynomials])]


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result, or the message of the refusal."""
    try:
        return function(*arguments)
    except LoweringError as error:
        return f"refused: {error}"


def assert_agree(work: Callable[[Backend], list[Any]], packages: Sequence[str] = ()) -> list[Any]:
    """Returns what `work` gave on the Python back end."""
    python, cpp = Backend(packages=packages), native.backend(packages=packages)
    wanted, got = work(python), work(cpp)
    # Only the first difference says anything, and pytest takes minutes to compare two long lists.
    for ours, theirs in zip(described(cpp.finish([]), got), described(python.finish([]), wanted), strict=True):
        assert ours == theirs
    return wanted
