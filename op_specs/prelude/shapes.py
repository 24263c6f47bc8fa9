"""The functions of sizes, truths and axes that specs call."""

from popgen._registry import Helper, primitive
from popgen.api import Size, Tensor, Truth, require
from popgen.helpers import identical, possibly, provably, refuse

check, holds_for_example, fails_for_example = Helper("check"), Helper("holds_for_example"), Helper("fails_for_example")
is_reached = Helper("is_reached")
broadcast = Helper("broadcast")


# Sizes and truths


@primitive
def size_abs(size: Size) -> Size:
    return max(size, -size)


@primitive
def truth_or(a: Truth, b: Truth) -> Truth:
    return not (not a and not b)


@primitive
def truth_any(truths: list[Truth]) -> Truth:
    result = False
    for truth in truths:
        result = result or truth
    return result


@primitive
def truth_all(truths: list[Truth]) -> Truth:
    result = True
    for truth in truths:
        result = result and truth
    return result


@primitive
def shapes_equal(a: list[Size], b: list[Size]) -> Truth:
    result = len(a) == len(b)
    for axis in range(min(len(a), len(b))):
        equal = a[axis] == b[axis]
        result = result and equal
    return result


@primitive
def broadcast_shapes(shapes: list[list[Size]]) -> list[Size]:
    result: list[Size] = []
    for shape in shapes:
        if not result:
            result = shape
        elif shape and not identical(shape, result):
            more = len(shape) - len(result)
            result = [broadcast(a, b) for a, b in zip([1] * more + result, [1] * -more + shape, strict=True)]
    return result


@primitive
def broadcast_inputs(inputs: list[Tensor | None]) -> list[Size]:
    return broadcast_shapes([x.shape for x in inputs if x is not None])


@primitive
def select(condition: Truth, a: Size, b: Size) -> Size:
    if provably(condition):
        return a
    return b + condition * (a - b) if possibly(condition) else b


@primitive
def guard(condition: Truth, message: str) -> bool:
    """Decides as the example inputs do, and makes every run fail that would decide otherwise."""
    if holds_for_example(condition):
        check(condition, message)
        return True
    if not fails_for_example(condition):
        refuse(f"cannot tell whether {message}, since that depends on the values of a tensor")
    check(not condition, f"not ({message})")
    return False


@primitive
def assume(condition: Truth, message: str) -> None:
    """The example counts only in code that it is known to reach."""
    require(not fails_for_example(condition) or (not is_reached() and possibly(condition)), message)
    check(condition, message)


# Axes


@primitive
def dimension(axis: int, rank: int) -> int:
    """PyTorch lets a 0-d tensor take the axes 0 and -1."""
    if 0 <= axis < rank:
        return axis
    count = max(rank, 1)
    require(-count <= axis < count, f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis + count if axis < 0 else axis


@primitive
def dimension_list(rank: int, axes: list[int] | None) -> list[int]:
    if axes is None or len(axes) == 0:
        return range(rank)
    wrapped = [dimension(axis, rank) for axis in axes]
    for axis in wrapped:
        require(wrapped.count(axis) == 1, f"the axes {axes} name one axis twice")
    return wrapped if rank else []


@primitive
def reduction(mode: int) -> str:
    require(0 <= mode <= 2, f"{mode} is no reduction: 0 is none, 1 mean and 2 sum")
    return ["none", "mean", "sum"][mode]
