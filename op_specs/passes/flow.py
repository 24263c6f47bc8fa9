"""What the passes over branches and loops know of single operators, and the nodes that they build."""

import math

from popgen._registry import Helper, for_python
from popgen.api import DType, Size, Tensor
from popgen.helpers import (
    constant,
    has_elements,
    identical,
    inputs_of,
    is_complex,
    is_floating,
    is_number,
    made_by,
    maker,
)
from popgen.operatorfactory import op

from ..runtime.constants import data_of, is_fixed, whole_part
from ..runtime.fitting import moved

is_natural = Helper("is_natural")


# Branches


@for_python
def chosen(flag: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The result of a branch whose sides have both run."""
    if a is b:
        return a
    if a.dtype != DType.bool or a.rank > 0 or not (has_elements(a) or has_elements(b)):
        return op.where(flag, constant(a, a.dtype), b)  # Two weak values would take the default float.
    # `and`, `or` and the flags of `break` give these. ONNX Runtime has no `Where` for bools.
    if has_elements(a) and has_elements(b) and is_number(a, 1) != is_number(b, 1):
        return flag if is_number(a, 1) else ~flag
    if has_elements(a):
        return flag | b if is_number(a, 1) else ~flag & b
    return ~flag | a if is_number(b, 1) else flag & a


@for_python
def is_fragile(y: Tensor) -> bool:
    """Whether the node of `y` can fail on the elements of its second input."""
    found = made_by(y, op.div, op.mod, op.gather)
    if found is None:
        return False
    _, operand = found
    if maker(y) == "gather":
        return not has_elements(operand)
    if is_floating(y) or is_complex(y):
        return False
    return not has_elements(operand) or 0 in [whole_part(divisor) for divisor in data_of(operand)]


@for_python
def harmless(operand: Tensor, is_divisor: bool, path: list[tuple[Tensor, bool]]) -> Tensor:
    """`operand` where each flag of `path` has the value beside it. Elsewhere an index is 0 and a divisor is 1."""
    runs = path[0][0] if path[0][1] else ~path[0][0]
    for flag, wanted in path[1:]:
        runs = runs & (flag if wanted else ~flag)
    kept = operand * constant(runs, operand.dtype)
    return kept + constant(~runs, operand.dtype) if is_divisor else kept


# What may leave a loop


def always_broadcast(shapes: list[list[Size]]) -> bool:
    for axis in range(1, max([len(shape) for shape in shapes]) + 1):
        sizes = [shape[-axis] for shape in shapes if len(shape) >= axis and not identical(shape[-axis], 1)]
        if not all(identical(size, sizes[0]) for size in sizes):
            return False
    return True


def but_for(axis: int, shape: list[Size]) -> list[Size]:
    shape[axis] = 0
    return shape


@for_python
def always_computed(y: Tensor, is_total: bool) -> bool:
    """Whether the node of `y` runs for all sizes and elements of its inputs. `is_total` is its operator's trait."""
    operator, shapes = maker(y), [x.shape for x in inputs_of(y) if x is not None]
    if is_total or (operator in ("div", "pow") and (is_floating(y) or is_complex(y))):
        return always_broadcast(shapes)
    if operator == "matmul":
        return identical(shapes[0][-1], shapes[1][-2:][0]) and always_broadcast([shape[:-2] for shape in shapes])
    product = made_by(y, op.gemm)
    if product is not None:
        a, b, _, _, _, turns_a, turns_b = product
        fits = identical(a.shape[0 if turns_a else 1], b.shape[1 if turns_b else 0])
        return fits and always_broadcast([*shapes[2:], y.shape])
    shaped = made_by(y, op.expand, op.reshape)
    if shaped is not None:
        x, target = shaped
        if not all(is_natural(size) for size in target):
            return False
        if operator == "expand":
            return always_broadcast([x.shape, target])
        return identical(math.prod(x.shape), math.prod(target))
    joined = made_by(y, op.concat)
    if joined is not None:
        return all(identical(but_for(joined[1], shape), but_for(joined[1], shapes[0])) for shape in shapes)
    counted = made_by(y, op.range)
    if counted is not None:
        _, _, delta = counted
        return is_fixed(delta)
    return operator == "size_tensor"


# What a loop collects


@for_python
def from_stack(stack: Tensor, shape: list[Size], axis: int | None) -> Tensor:
    """The pieces of all rounds, each of this shape: stacked, or joined along `axis`."""
    stated = op.reshape(stack, [stack.shape[0], *shape])
    if axis is None:
        return stated
    shape[axis] = stack.shape[0] * shape[axis]
    return op.reshape(moved(stated, 0, axis), shape)


@for_python
def continues(going: Tensor | None, index: Tensor, limit: Tensor | None) -> Tensor:
    """Whether a loop has the round `index`."""
    if limit is None:
        return constant(True, DType.bool) if going is None else going
    return index < limit if going is None else going & (index < limit)
