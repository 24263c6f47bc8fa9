"""Fuses rotary embeddings, `x * cos + turned(x) * sin`."""

from popgen.api import Tensor, rewrite
from popgen.helpers import clong, identical, inputs_of, is_constant, made_by, maker, outputs_of, provably
from popgen.operatorfactory import op

from .masks import DEEPEST

KERNELS = ["float16", "float32"]


def features_of(part: Tensor, first: int, count: int, step: int) -> Tensor | None:
    """The tensor from whose last axis `part` takes `count` features, `step` apart, from `first` on."""
    if not identical(part.shape[-1:], [count]):
        return None
    cut, pieces = made_by(part, op.slice), made_by(part, op.split)
    if cut is not None:
        whole, starts, _, axes, steps = cut
        is_even = step == 1 if steps is None else steps == [step]
        return whole if is_even and axes in [[-1], [whole.rank - 1]] and identical(starts, [first]) else None
    if pieces is not None and step == 1 and pieces[2] in [-1, part.rank - 1]:
        before = [piece is part for piece in outputs_of(part)].index(True)
        return pieces[0] if identical(sum(pieces[1][:before]), first) else None
    return None


def joined_pair(x: Tensor, interleaved: bool) -> list[Tensor]:
    """The two halves of the last axis of `x`, or its even and its odd features, where the graph has them apart."""
    if interleaved:
        flat = made_by(x, op.reshape)
        if flat is None or not identical(flat[0].shape, x.shape[:-1] + [x.shape[-1] // 2, 2]):
            return []
        x = flat[0]
    joined, repeated = made_by(x, op.concat), made_by(x, op.expand)
    pair: list[Tensor] = []
    if joined is not None and len(joined[0]) == 2 and joined[1] in [-1, x.rank - 1]:
        pair = joined[0]
    elif interleaved and repeated is not None:
        pair = [repeated[0], repeated[0]]
    if not interleaved:
        return pair
    columns: list[Tensor] = []
    for part in pair:
        column = made_by(part, op.unsqueeze, op.reshape)
        if column is None or not identical(column[0].shape + [1], part.shape):
            return []
        columns.append(column[0])
    return columns


def is_turned(turned: Tensor, x: Tensor, interleaved: bool) -> bool:
    """Whether `turned` has `(-b, a)` for each pair `(a, b)` of features of `x`."""
    pair, half = joined_pair(turned, interleaved), clong(x.shape[-1]) // 2
    negated = made_by(pair[0], op.neg) if pair else None
    if negated is None:
        return False
    step = 2 if interleaved else 1
    first, second = features_of(pair[1], 0, half, step), features_of(negated[0], 1 if interleaved else half, half, step)
    return first is not None and second is not None and first is x and second is x


def is_paired(table: Tensor, interleaved: bool) -> bool:
    """Whether both features of each pair have the same entry in `table`."""
    for _ in range(DEEPEST):
        pair = joined_pair(table, interleaved)
        if pair:
            return pair[0] is pair[1]
        operands = [x for x in inputs_of(table) if x is not None]
        varying = [x for x in operands if x.rank > 0]
        keeps_features = maker(table) in ["cos", "sin", "cast", "mul", "unsqueeze", "reshape"]
        if not keeps_features or len(varying) != 1 or not identical(varying[0].shape[-1], table.shape[-1]):
            return False
        table = varying[0]
    return False


def fits(table: Tensor, x: Tensor, interleaved: bool) -> bool:
    """The kernel reads one row for each token, which serves all heads."""
    batch, heads, tokens, features = ([1, 1, 1, 1] + table.shape)[-4:]
    is_row_a_token = provably(batch == 1) or identical(batch, x.shape[0])
    is_row_a_token = is_row_a_token and identical([heads, tokens, features], [1] + x.shape[2:])
    return table.rank <= 4 and is_row_a_token and is_paired(table, interleaved)


def rows_of(table: Tensor, interleaved: bool) -> Tensor:
    """A matrix with a column for each pair. The kernel wants a row for each token, even in an empty batch."""
    batch, _, tokens, features = ([1, 1, 1, 1] + table.shape)[-4:]
    flat = op.reshape(table, [batch * tokens, features])
    half = op.slice(flat, [0], [features], [1], [2]) if interleaved else op.slice(flat, [0], [features // 2], [1])
    return op.pad(half, [0, 0, max(1 - batch, 0) * tokens, 0])


def rotated(x: Tensor, cos: Tensor, turned: Tensor, sin: Tensor) -> Tensor | None:
    if x.rank != 4 or not is_constant(x.shape[1]) or not is_constant(x.shape[3]) or not identical(cos.shape, sin.shape):
        return None
    batch, heads, tokens, features = x.shape
    if not identical(turned.shape, x.shape) or not provably(heads > 0 and features > 0 and features % 2 == 0):
        return None
    for interleaved in [False, True]:
        if is_turned(turned, x, interleaved) and fits(cos, x, interleaved) and fits(sin, x, interleaved):
            tables = ([1, 1, 1, 1] + cos.shape)[-4]
            rows = op.expand(op.reshape(op.range(0, tables * tokens), [tables, tokens]), [batch, tokens])
            cosines, sines = rows_of(cos, interleaved), rows_of(sin, interleaved)
            return op.ort_rotary_embedding(x, rows, cosines, sines, interleaved, features, heads)
    return None


@rewrite(op.add, stage="fuse", dtypes=KERNELS, group="rotary")
def rotary_embedding(a, b):
    left, right = made_by(a, op.mul), made_by(b, op.mul)
    if left is None or right is None:
        return None
    for straight, crossed in [(left, right), (right, left)]:
        for x, cos in [straight, (straight[1], straight[0])]:
            for turned, sin in [crossed, (crossed[1], crossed[0])]:
                found = rotated(x, cos, turned, sin)
                if found is not None:
                    return found
    return None


@rewrite(op.concat, stage="fuse", dtypes=KERNELS, group="rotary")
def partly_rotary(parts, axis):
    """The first features are turned, and the others pass."""
    rotary = made_by(parts[0], op.ort_rotary_embedding)
    if rotary is None or len(parts) != 2 or axis not in [-1, 3] or not is_constant(parts[1].shape[3]):
        return None
    x, rows, cos, sin, interleaved, turned, heads = rotary
    count, others = clong(x.shape[3]), clong(parts[1].shape[3])
    whole, rest = features_of(x, 0, count, 1), features_of(parts[1], count, others, 1)
    if whole is None or rest is None or whole is not rest or not identical(whole.shape[3], count + others):
        return None
    return op.ort_rotary_embedding(whole, rows, cos, sin, interleaved, turned, heads)
