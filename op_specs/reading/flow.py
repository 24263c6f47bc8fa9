"""How `ir.load` reads ONNX's operators that have subgraphs."""

from popgen._registry import Helper, OnnxGraph, reading
from popgen.api import DType, Size, Tensor, require
from popgen.helpers import constant, has_elements, identical, is_number, refuse
from popgen.operatorfactory import op

from ..runtime.fitting import moved
from ..runtime.flow import KEPT, place_of
from .windows import per_axis

outputs_on, input_ranks, output_count = Helper("outputs_on"), Helper("input_ranks"), Helper("output_count")
open_graph, close_graph, graph_inputs = Helper("open_graph"), Helper("close_graph"), Helper("graph_inputs")
begin_growing_loop, end_loop, join_branches = Helper("begin_growing_loop"), Helper("end_loop"), Helper("join_branches")


def side(branch: OnnxGraph):
    open_graph()
    return close_graph(outputs_on(branch, []))


@reading("If")
def branches(condition: Tensor, *, then_branch: OnnxGraph, else_branch: OnnxGraph):
    """With a fixed condition only one branch counts, and the other may give other ranks or make no sense."""
    require(output_count(then_branch) == output_count(else_branch), "its branches differ in their number of outputs")
    flag = op.reshape(condition, [])
    if has_elements(flag):
        return outputs_on(else_branch if is_number(flag, 0) else then_branch, [])
    return join_branches(flag, side(then_branch), side(else_branch))


def group_of(key: tuple[int, Size, Size], every: list[tuple[int, Size, Size]]) -> int:
    """A key has an axis's old group, and its size before and after the body. The first such axis numbers the group."""
    group, before, after = key
    return KEPT if group == KEPT and identical(before, after) else place_of(every, key)


def regrouped(growing: list[list[int]], state: list[Tensor], results: list[Tensor]) -> list[list[int]]:
    """An axis stays fixed only if the body provably keeps it, and two axes stay equal only if it keeps them so."""
    keys: list[list[tuple[int, Size, Size]]] = []
    for groups, x, y in zip(growing, state, results[: len(state)]):
        require(x.rank == y.rank, f"a value that it carries changes its rank, from {x.shape} to {y.shape}")
        keys.append(list(zip(groups, x.shape, y.shape)))
    every = [key for axes in keys for key in axes]
    return [[group_of(key, every) for key in axes] for axes in keys]


def carrying(first: list[Tensor], step, body: OnnxGraph, scanned: list[Tensor]) -> list[Tensor]:
    """Opens a loop, and gives the results of `step`, which start with the carried values.

    Where the body does not keep the sizes that were assumed, it is read again with less assumed.
    """
    growing = [[KEPT] * x.rank for x in first]
    for _ in range(sum([x.rank for x in first]) + 1):  # Each try but the last makes a new group.
        state = begin_growing_loop(first, growing)
        results = step(body, state, scanned)
        require(len(results) >= len(first), "its body gives fewer values than it carries")
        found = regrouped(growing, state, results)
        if found == growing:
            return results
        growing = found
        close_graph([])
    refuse("the sizes of the values that it carries do not settle")


def round_of_loop(body: OnnxGraph, state: list[Tensor], scanned: list[Tensor]) -> list[Tensor]:
    """The body may take the iteration's number and the condition as vectors of one element."""
    given = [graph_inputs()[0], constant(True, DType.bool)]
    given = [op.reshape(given[place], [1] * rank) for place, rank in enumerate(input_ranks(body)[:2])]
    results = outputs_on(body, given + state)
    require(len(results) > len(state), "its body gives fewer values than it carries")
    return results[1:] + results[:1]  # Its condition comes last.


@reading("Loop")
def rounds(count: Size | None, flag: Tensor | None, first: list[Tensor], *, body: OnnxGraph):
    steps = None if count is None else max(count, 0)
    start = constant(True, DType.bool) if flag is None else op.reshape(flag, [])
    results = carrying(first, round_of_loop, body, [])
    goes_on = is_number(results[-1], 1)
    is_agreed = flag is not None or steps is None or goes_on
    require(is_agreed, "it has no condition but its body gives one, which ONNX ignores and ONNX Runtime obeys")
    going = [] if goes_on and is_number(start, 1) and steps is not None else [start, op.reshape(results[-1], [])]
    return end_loop(steps, going, first, results[: len(first)], results[len(first) : -1])


def round_of_scan(body: OnnxGraph, state: list[Tensor], scanned: list[Tensor]) -> list[Tensor]:
    return outputs_on(body, state + [op.gather(x, graph_inputs()[0]) for x in scanned])


def oriented(x: Tensor, backwards: int) -> Tensor:
    return op.slice(x, [-1], [-(2**63) + 1], [0], [-1]) if backwards else x


@reading("Scan")
def scan(
    given: list[Tensor],
    *,
    body: OnnxGraph,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None,
    scan_input_directions: list[int] | None,
    scan_output_axes: list[int] | None,
    scan_output_directions: list[int] | None,
    opset: int,
):
    count = num_scan_inputs
    require(opset >= 9, "before opset 9 it has a batch axis, which ONNX's converter drops")
    require(0 < count <= len(given), f"it cannot scan {count} of its {len(given)} inputs")
    first = given[:-count]
    inputs = zip(given[-count:], per_axis(scan_input_axes, 0, count), per_axis(scan_input_directions, 0, count))
    scanned = [oriented(moved(x, axis, 0), backwards) for x, axis, backwards in inputs]
    last = carrying(first, round_of_scan, body, scanned)
    results = end_loop(scanned[0].shape[0], [], first, last[: len(first)], last[len(first) :])
    stacks = results[len(first) :]
    axes, ways = per_axis(scan_output_axes, 0, len(stacks)), per_axis(scan_output_directions, 0, len(stacks))
    return results[: len(first)] + [moved(oriented(x, way), 0, axis) for x, axis, way in zip(stacks, axes, ways)]
