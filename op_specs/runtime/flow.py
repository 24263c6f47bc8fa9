"""Builds `if` and `loop` nodes, with their checks and their shapes.

`hidden` lists the sizes that are read from values of the subgraphs. No result may mention one.
"""

from popgen._registry import Graph, Helper, exported
from popgen.api import DType, Size, Tensor, require
from popgen.helpers import identical, unknown_size

# These two compare sizes as `identical` does.
among, place_of = Helper("in"), Helper("index")
low_of, high_of = Helper("low_of"), Helper("high_of")
example_of, bounded_size = Helper("example_of"), Helper("bounded_size")
open_graph, close_graph, new_input = Helper("open_graph"), Helper("close_graph"), Helper("new_input")
results_of, hidden_in, read_size = Helper("results_of"), Helper("hidden_in"), Helper("read_size")
if_node, loop_node, joining_loop_node = Helper("if_node"), Helper("loop_node"), Helper("joining_loop_node")

KEPT, GROWN, STEPS, COLLECTED, TOTAL = range(-1, 4)


def distinct(items):
    return [item for place, item in enumerate(items) if place_of(items, item) == place]


def with_symbols(shapes: list[list[tuple[int, Size]]]) -> list[list[Size]]:
    """Each axis is a role and a size. Unless the role is `KEPT`, equal axes share a new symbol."""
    keys = distinct([axis for shape in shapes for axis in shape if axis[0] != KEPT])
    symbols = [unknown_size() for _ in keys]
    return [[axis[1] if axis[0] == KEPT else symbols[place_of(keys, axis)] for axis in shape] for shape in shapes]


def require_flag(flag: Tensor, operator: str) -> None:
    is_flag = flag.dtype == DType.bool and flag.rank == 0
    require(is_flag, f"{operator}: the condition is {flag.dtype}{flag.shape}, but must be bool[]")


# Branches


def check_branches(flag: Tensor, then: list[Tensor], otherwise: list[Tensor]) -> None:
    require_flag(flag, "if")
    require(len(then) == len(otherwise), "if: the branches give different numbers of values")
    for a, b in zip(then, otherwise, strict=True):
        is_alike = a.dtype == b.dtype and a.rank == b.rank
        require(is_alike, f"if: one branch gives {a.dtype}{a.shape}, the other {b.dtype}{b.shape}")


def either(a: Size, b: Size, taken: bool | None, hidden: list[Size]) -> Size:
    if identical(a, b) and not among(a, hidden):
        return a
    example = None if taken is None else example_of(a if taken else b)
    return bounded_size(example, max(min(low_of(a), low_of(b)), 0), max(high_of(a), high_of(b), 0))


def branch_shapes(
    then: list[Tensor], otherwise: list[Tensor], taken: bool | None, hidden: list[Size]
) -> list[list[Size]]:
    """Axes that have the same pair of sizes in the two branches share a new symbol."""
    shapes = [list(zip(a.shape, b.shape, strict=True)) for a, b in zip(then, otherwise, strict=True)]
    pairs = distinct([pair for shape in shapes for pair in shape])
    joined = [either(a, b, taken, hidden) for a, b in pairs]
    return [[joined[place_of(pairs, pair)] for pair in shape] for shape in shapes]


@exported
def join_branches(flag: Tensor, then: Graph, otherwise: Graph, taken: bool | None) -> list[Tensor]:
    check_branches(flag, results_of(then), results_of(otherwise))
    shapes = branch_shapes(results_of(then), results_of(otherwise), taken, hidden_in([then, otherwise]))
    return if_node([flag], [x.dtype for x in results_of(then)], shapes, then, otherwise)


# Loops. `first`, `inner` and `last` are the carried values before the loop, and at the start and the end of a round.


def body_shapes(first: list[Tensor], growing: list[list[int]]) -> list[list[Size]]:
    """Those of `inner`, with a new symbol for each group of axes that change."""
    if not growing:
        return [x.shape for x in first]
    is_complete = [len(groups) for groups in growing] == [x.rank for x in first]
    require(is_complete, "loop: each axis of each carried value needs a group, or -1")
    shapes = [list(zip(groups, x.shape, strict=True)) for groups, x in zip(growing, first, strict=True)]
    return with_symbols([[(max(group, KEPT), size if group < 0 else 0) for group, size in shape] for shape in shapes])


@exported
def begin_loop(first: list[Tensor], growing: list[list[int]]) -> tuple[Size, list[Tensor]]:
    """The inputs of a body are the number of the round, the condition, and `inner`."""
    shapes = body_shapes(first, growing)
    open_graph()
    index = read_size(new_input(DType.int64, []), None, 0)
    new_input(DType.bool, [])
    return index, [new_input(x.dtype, shape) for x, shape in zip(first, shapes, strict=True)]


def keeps_sizes(first: Tensor, inner: Tensor, last: Tensor) -> bool:
    """An axis may change only where the body has a symbol of its own for it."""
    axes = zip(first.shape, inner.shape, last.shape, strict=True)
    return all(not identical(before, during) or identical(before, after) for before, during, after in axes)


def joined_axes(pieces: list[tuple[Tensor, int]]) -> list[int]:
    for piece, axis in pieces:
        has_axis = -piece.rank <= axis < piece.rank
        require(has_axis, f"loop: {piece.dtype}{piece.shape} has no axis {axis} to be joined along")
    return [axis % piece.rank for piece, axis in pieces]


def check_loop(going: list[Tensor], first: list[Tensor], inner: list[Tensor], last: list[Tensor]) -> None:
    require(len(first) == len(inner) == len(last), "loop: the carried values do not match those of an open loop")
    require(len(going) in (0, 2), "loop: a condition is needed before the loop and after an iteration")
    for flag in going:
        require_flag(flag, "loop")
    for a, during, b in zip(first, inner, last, strict=True):
        is_kept = a.dtype == b.dtype and a.rank == during.rank == b.rank and keeps_sizes(a, during, b)
        require(is_kept, f"loop: a carried value changes from {a.dtype}{a.shape} to {b.dtype}{b.shape}")


def grown(first: Tensor, inner: Tensor) -> list[tuple[int, Size]]:
    return [(KEPT if identical(a, b) else GROWN, b) for a, b in zip(first.shape, inner.shape, strict=True)]


def collected(piece: Tensor, joined: int, hidden: list[Size]) -> list[tuple[int, Size]]:
    axes = enumerate(piece.shape)
    return [(TOTAL if axis == joined else COLLECTED if among(size, hidden) else KEPT, size) for axis, size in axes]


@exported
def end_loop(
    inputs: list[Tensor],
    count: Size | None,
    going: list[Tensor],
    first: list[Tensor],
    last: list[Tensor],
    stacked: list[Tensor],
    pieces: list[tuple[Tensor, int]],
) -> list[Tensor]:
    """`inputs` are those of the open graph, which is the body."""
    require(len(inputs) >= 2, "loop: the carried values do not match those of an open loop")
    check_loop(going, first, inputs[2:], last)
    axes = joined_axes(pieces)
    results = [*last, *stacked, *[piece for piece, _ in pieces]]
    body = close_graph([going[1] if going else inputs[1], *results])
    hidden = hidden_in([body])
    carried = with_symbols([grown(a, b) for a, b in zip(first, inputs[2:], strict=True)])
    # With a condition or without a count, only the run tells the number of rounds.
    steps = (STEPS, 0) if count is None or going or not stacked else (KEPT, max(count, 0))
    stacks = [[steps, *collected(x, -1, hidden)] for x in stacked]
    shapes = carried + with_symbols(stacks + [collected(piece, axis % piece.rank, hidden) for piece, axis in pieces])
    operands, dtypes = [going[0] if going else None, *first], [x.dtype for x in results]
    if axes:
        return joining_loop_node(operands, dtypes, shapes, count, body, axes)
    return loop_node(operands, dtypes, shapes, count, body)
