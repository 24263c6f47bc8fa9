"""Views of a part of one axis, and the writes into such parts."""

from popgen.api import Size, Tensor, expand, forward, inverse, require, spec
from popgen.helpers import as_size, assume, clong, dimension, guard, is_constant, provably, refuse, with_shape
from popgen.operatorfactory import op

from .scatters import put_slices
from .tensors import LAST, arange, stretched, take_at, take_range, take_span

# With a dynamic size, the number of pieces is an assumption, which is sought up to this many.
MOST_PIECES = 64
# Each result of an operator counts as a node, and this is the builder's limit on those.
MOST_RESULTS = 2_000_000

for name in ["slice", "select", "split_with_sizes", "unbind"]:
    forward(f"{name}_copy", name)

forward("split_copy.Tensor", "split.Tensor")
forward("narrow_copy", "narrow.default")
forward("unsafe_split.Tensor", "split.Tensor")
forward("unsafe_split_with_sizes", "split_with_sizes")
forward("unsafe_chunk", "chunk")


def wrapped(position: Size, size: Size) -> Size:
    return position + size if position < 0 else position


def clamped(bound: Size, size: Size) -> Size:
    """Where a slice's bound falls on an axis of `size`."""
    if provably(bound >= 0):
        return min(bound, size)
    return max(bound, -size) + size if bound < 0 else min(bound, size)


def put_span(x: Tensor, axis: int, start: Size, values: Tensor) -> Tensor:
    """`x` with `values` in place of as many entries from `start`, which all lie within the axis."""
    end = start + values.shape[axis]
    pieces = [take_span(x, axis, 0, start), op.cast(values, x.dtype), take_span(x, axis, end, x.shape[axis] - end)]
    kept = [piece for piece in pieces if not provably(piece.shape[axis] == 0)]
    return with_shape(op.concat(kept, axis=axis), x.shape) if kept else x


# One part


@spec("slice.Tensor")
def sliced(x, dim, start, end, step):
    require(x.rank > 0, "a 0-d tensor cannot be sliced")
    assume(step > 0, "the step must be positive")
    if is_constant(step):
        return take_range(x, dim, 0 if start is None else start, LAST if end is None else end, clong(step))
    span = take_range(x, dim, 0 if start is None else start, LAST if end is None else end)
    stride = max(step, 1)
    return op.gather(span, arange((span.shape[dim] + stride - 1) // stride) * stride, axis=dimension(dim, x))


@inverse("slice.Tensor")
def put_slice(x, values, dim, start, end, step):
    axis = dimension(dim, x)
    first = 0 if start is None else clamped(start, x.shape[axis])
    if provably(step == 1):
        return put_span(x, axis, first, values)
    count = values.shape[axis]
    return put_slices(x, axis, with_shape(op.range(first, first + count * step, step), [count]), values)


@spec("slice_scatter")
def slice_scatter(x, values, dim, start, end, step):
    assume(values.shape == sliced(x, dim, start, end, step).shape, "the values must have the shape of the slice")
    return put_slice(x, values, dim, start, end, step)


@spec("select.int")
def select(x, dim, index):
    require(x.rank > 0, "a 0-d tensor cannot be indexed")
    require(not provably(index >= x.shape[dim] or index < -x.shape[dim]), f"index {index} is out of range")
    return take_at(x, dim, index)


@spec("select_scatter")
@inverse("select.int")
def put_entry(x, values, dim, index):
    axis = dimension(dim, x)
    # Nothing else reads the entry, and a write past the end would make the tensor longer.
    assume(index <= x.shape[axis] - 1, "the index of a write must lie within the axis")
    assume(-x.shape[axis] <= index, "the index of a write must lie within the axis")
    entry = op.unsqueeze(stretched(values, x.shape[:axis] + x.shape[axis + 1 :]), [axis])
    return put_span(x, axis, wrapped(index, x.shape[axis]), entry)


def narrow(x: Tensor, dim: int, start: Size, length: Size) -> Tensor:
    size = x.shape[dimension(dim, x)]
    first = wrapped(start, size)
    assume(first >= 0 and length >= 0 and first + length <= size, "narrow must stay within the axis")
    return take_span(x, dim, first, length)


expand("narrow.default", lambda x, dim, start, length: narrow(x, dim, start, length))
expand("narrow.Tensor", lambda x, dim, start, length: narrow(x, dim, as_size(start), length))


@inverse("narrow.default")
def unnarrow(base, view, dim, start, length):
    return put_span(base, dimension(dim, base), wrapped(start, base.shape[dim]), view)


@inverse("narrow.Tensor")
def unnarrow_at(base, view, dim, start, length):
    return put_span(base, dimension(dim, base), wrapped(as_size(start), base.shape[dim]), view)


# All parts


def result_count(count: int) -> int:
    require(count <= MOST_RESULTS, f"{count} results are more than {MOST_RESULTS} nodes, which is the limit")
    return count


def split(x: Tensor, dim: int, sizes: list[Size]) -> list[Tensor]:
    return [x] if len(sizes) == 1 else op.split(x, sizes, axis=dimension(dim, x))


def put_piece(x: Tensor, piece: Tensor, position: int, dim: int, sizes: list[Size]) -> Tensor:
    return put_span(x, dimension(dim, x), sum(sizes[:position]), piece)


def piece_count(total: Size, size: Size) -> int:
    """How many pieces of `size` cover `total`: at least one."""
    if provably(total <= size):
        return 1
    if provably(total % size == 0) and is_constant(total // size):
        return clong(total // size)
    if is_constant((total + size - 1) // size):
        return clong((total + size - 1) // size)
    for count in range(1, MOST_PIECES + 1):
        if guard(total <= count * size, f"the axis splits into at most {count} pieces"):
            return count
    refuse(f"a dynamic axis cannot be split into more than {MOST_PIECES} pieces")


def equal_sizes(total: Size, size: Size, count: int) -> list[Size]:
    """The last piece takes what is left."""
    return [size] * (result_count(count) - 1) + [total - (count - 1) * size]


def split_sizes(total: Size, size: Size) -> list[Size]:
    return equal_sizes(total, size, piece_count(total, size))


def chunk_sizes(total: Size, chunks: int) -> list[Size]:
    """Rounding the size up can leave fewer pieces than `chunks`."""
    require(chunks > 0, "the number of chunks must be positive")
    size = (total + chunks - 1) // chunks
    if provably(total % chunks == 0) or guard(total == 0 or total > (chunks - 1) * size, f"there are {chunks} chunks"):
        return equal_sizes(total, size, chunks)
    assume(total > 0, "the axis is not empty")
    return split_sizes(total, size)


def section_sizes(total: Size, sections: int) -> list[Size]:
    require(sections > 0, "the number of sections must be positive")
    return [(total + sections - 1 - i) // sections for i in range(result_count(sections))]


expand("split.Tensor", lambda x, size, dim: split(x, dim, split_sizes(x.shape[dim], size)))
expand("split.sizes", lambda x, sizes, dim: split(x, dim, sizes))
expand("split_with_sizes", lambda x, sizes, dim: split(x, dim, sizes))
expand("chunk", lambda x, chunks, dim: split(x, dim, chunk_sizes(x.shape[dim], chunks)))
expand("tensor_split.sections", lambda x, count, dim: split(x, dim, section_sizes(x.shape[dim], clong(count))))


@inverse("split.Tensor")
def unsplit(base, view, position, size, dim):
    return put_span(base, dimension(dim, base), position * size, view)


@inverse("split.sizes", "split_with_sizes")
def unsplit_sizes(base, view, position, sizes, dim):
    return put_piece(base, view, position, dim, sizes)


@inverse("chunk")
def unchunk(base, view, position, chunks, dim):
    return put_piece(base, view, position, dim, chunk_sizes(base.shape[dim], chunks))


@inverse("tensor_split.sections")
def unsplit_sections(base, view, position, count, dim):
    return put_piece(base, view, position, dim, section_sizes(base.shape[dim], clong(count)))


def cut(x: Tensor, dim: int, cuts: list[Size]) -> list[Tensor]:
    return [take_range(x, dim, start, end) for start, end in zip([0] + cuts, cuts + [LAST])]


def put_cut(x: Tensor, piece: Tensor, position: int, dim: int, cuts: list[Size]) -> Tensor:
    return put_span(x, dimension(dim, x), clamped(([0] + cuts)[position], x.shape[dim]), piece)


def listed(cuts: Tensor) -> list[Size]:
    return [as_size(take_at(cuts, 0, i)) for i in range(result_count(clong(cuts.shape[0])))]


expand("tensor_split.indices", lambda x, cuts, dim: cut(x, dim, cuts))


@spec("tensor_split.tensor_indices_or_sections")
def split_by_tensor(x, cuts, dim):
    if cuts.rank == 0:
        require(is_constant(cuts), "the number of results would depend on the value of a tensor")
        return split(x, dim, section_sizes(x.shape[dim], clong(cuts)))
    return cut(x, dim, listed(cuts))


@inverse("tensor_split.indices")
def uncut(base, view, position, cuts, dim):
    return put_cut(base, view, position, dim, cuts)


@inverse("tensor_split.tensor_indices_or_sections")
def unsplit_by_tensor(base, view, position, cuts, dim):
    if cuts.rank == 0:
        return put_piece(base, view, position, dim, section_sizes(base.shape[dim], clong(cuts)))
    return put_cut(base, view, position, dim, listed(cuts))


@spec("unbind.int")
def unbind(x, dim):
    require(is_constant(x.shape[dim]), f"the number of results would be the dynamic size `{x.shape[dim]}`")
    return [take_at(x, dim, i) for i in range(result_count(clong(x.shape[dim])))]


@inverse("unbind.int")
def rebind(base, view, position, dim):
    axis = dimension(dim, base)
    return put_span(base, axis, position, op.unsqueeze(view, [axis]))
