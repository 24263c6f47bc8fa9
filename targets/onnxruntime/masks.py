"""Proves which keys an attention mask shows, from the nodes that build it."""

from math import inf

from popgen.api import DType, Size, Tensor
from popgen.helpers import as_size, clong, elements, has_elements, is_constant, made_by, maker, numbers, provably
from popgen.operatorfactory import op

DEEPEST = 24  # How many nodes are followed back.
WIDEST = 2**30  # The kernel holds its window in 32 bits.
HIDING = -1e30  # Beside a key that is shown, a key with this bias has a weight of exactly 0.


def is_all(x: Tensor, low: float, high: float) -> bool:
    """Whether `x` is a constant, broadcast or not, whose elements are within the bounds."""
    spread = made_by(x, op.expand)
    found = numbers(x if spread is None else spread[0])
    return len(found) > 0 and all([low <= number and number <= high for number in found])


def is_size(x: Tensor) -> bool:
    return x.rank == 0 and (has_elements(x) or maker(x) == "size_tensor")


def first_count(x: Tensor) -> Size | None:
    """The first element of `x`, if each other element is 1 more than the one before."""
    if x.dtype != DType.int64:
        return None
    shift = sum(x.shape[:0])
    for _ in range(DEEPEST):
        counted, moved, shifted = made_by(x, op.range), made_by(x, op.unsqueeze, op.reshape), made_by(x, op.add, op.sub)
        if counted is not None:
            return counted[0] + shift if provably(counted[2] == 1) else None
        if is_size(x):
            return as_size(x) + shift
        if has_elements(x):
            items = elements(x)
            counts = len(items) > 0 and all([item - index == items[0] for index, item in enumerate(items)])
            return items[0] + shift if counts else None
        if moved is not None:
            x = moved[0]
        elif shifted is not None and is_size(shifted[1]):
            shift = shift + as_size(shifted[1]) * (1 if maker(x) == "add" else -1)
            x = shifted[0]
        elif shifted is not None and maker(x) == "add" and is_size(shifted[0]):
            shift = shift + as_size(shifted[0])
            x = shifted[1]
        else:
            return None
    return None


def has_shape(x: Tensor, rows: Size, columns: Size) -> bool:
    shape = [1, 1] + x.shape
    return provably(shape[-2:] == [rows, columns] and all([provably(size == 1) for size in shape[:-2]]))


def diagonal(term: Tensor, queries: Size, keys: Size) -> tuple[str, Size]:
    """`"below"` if `term` is `key - query <= limit`, and `"above"` if it is `key - query >= limit`, with the limit."""
    triangle = made_by(term, op.trilu)
    if triangle is not None and is_all(triangle[0], 1.0, 1.0) and has_shape(term, queries, keys):
        return "above" if triangle[2] else "below", triangle[1]
    compared = made_by(term, op.less, op.less_or_equal, op.greater, op.greater_or_equal)
    if compared is None:
        return "", keys
    small, large = compared
    if maker(term) in ["greater", "greater_or_equal"]:
        small, large = large, small
    low, high = first_count(small), first_count(large)
    if low is None or high is None:
        return "", keys
    room = high - low - (1 if maker(term) in ["less", "greater"] else 0)
    if has_shape(small, 1, keys) and has_shape(large, queries, 1):
        return "below", room
    if has_shape(small, queries, 1) and has_shape(large, 1, keys):
        return "above", -room
    return "", keys


def conjuncts(mask: Tensor) -> list[Tensor]:
    """Tensors that broadcast to `mask`, and that are all true just where it is."""
    terms = [mask]
    for index in range(DEEPEST):
        for _ in range(DEEPEST if index < len(terms) else 0):
            both, spread = made_by(terms[index], op.logical_and, op.bitwise_and), made_by(terms[index], op.expand)
            if both is not None:
                terms[index] = both[0]
                terms.append(both[1])
            elif spread is not None:
                terms[index] = spread[0]
    return [term for term in terms if not is_all(term, 1.0, 1.0)]


def band(mask: Tensor, queries: Size, keys: Size) -> tuple[bool, int, bool]:
    """Whether `mask` hides the keys after each query's own, its sliding window or -1, and whether it hides no others.

    The last query's own key is the last one. A mask of floats counts only if it hides no others: in a row that shows
    no key, a finite bias hides none, but the causal kernel gives zeros.
    """
    past = keys - queries
    is_causal, window, is_whole = provably(queries == 1), -1, True
    flags = mask
    if mask.dtype != DType.bool:
        chosen = made_by(mask, op.where)
        if chosen is None or not is_all(chosen[1], 0.0, 0.0) or not is_all(chosen[2], -inf, HIDING):
            return False, -1, False
        flags = chosen[0]
    for term in conjuncts(flags):
        side, limit = diagonal(term, queries, keys)
        if side == "below" and provably(limit == past):
            is_causal = True
        elif (
            side == "above"
            and window < 0
            and is_constant(past - limit)
            and provably(limit <= past and past - limit < WIDEST)
        ):
            window = clong(past - limit) + 1
        else:
            is_whole = False
    if mask.dtype != DType.bool and not is_whole:
        return False, -1, False
    return is_causal, window, is_whole


def bias_of(mask: Tensor, dtype: DType, queries: Size, keys: Size) -> Tensor:
    """The kernels broadcast only the batch and the heads."""
    bias = op.where(mask, op.cast(0.0, dtype), -inf) if mask.dtype == DType.bool else mask
    return op.expand(bias, [1, 1, queries, keys])


def opened(mask: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """`mask` with no row that hides every key, and a factor [batch, heads, queries, 1] that is 0 for such a row."""
    mask = op.expand(mask, [1, 1, 1, 1])
    shown = mask if mask.dtype == DType.bool else mask != -inf
    is_open = op.reduce_max(op.cast(shown, DType.int32), [3]) > 0
    return mask | ~is_open if mask.dtype == DType.bool else op.where(is_open, mask, 0), op.cast(is_open, dtype)
