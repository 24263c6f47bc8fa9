"""The ways in which ordinary Python collects results in a loop, each with a dynamic number of rounds."""
# ruff: noqa: RUF005, C417  Concatenation and `map` are among the ways.

import itertools
import math

import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees, rows

LAYER = torch.nn.Linear(3, 3)


def first_positive(x):
    for r in x:
        if r[0] > 0.5:
            return r
    return None


def tuple_grows(x):
    hs = ()
    for r in x:
        hs = hs + (LAYER(r),)
    return torch.stack(hs)


def tuple_is_read_back(x):
    hs = (torch.zeros(3),)
    for r in x:
        hs += (LAYER(r + hs[-1]),)
    return torch.stack(hs)


def list_is_added_to(x):
    hs = []
    for r in x:
        hs = hs + [LAYER(r)]
    return torch.stack(hs)


def list_is_extended_in_place(x):
    hs = [torch.zeros(3)]
    for r in x:
        hs += [LAYER(r)]
    return torch.stack(hs)


def tuple_grows_in_some_rounds(x):
    hs = (torch.zeros(3),)
    for r in x:
        if r.sum() > 0:
            hs = hs + (LAYER(r),)
    return torch.stack(hs)


def list_grows_at_its_start(x):
    hs = [torch.zeros(3)]
    for r in x:
        hs = [LAYER(r)] + hs
    return torch.stack(hs)


def tuple_is_spliced(x):
    hs = (torch.zeros(3),)
    for r in x:
        hs = (*hs, r * 2)
    return torch.cat(hs) * len(hs)


def window_slides(x):
    hs = (torch.zeros(3),)
    for r in x:
        hs = (hs + (r,))[-3:]
    return torch.stack(hs)


def tuple_is_replaced(x):
    parts = ()
    t = torch.zeros(3)
    for r in x:
        parts = (r, r.sum())
        t = t + parts[0] * parts[1]
    return t


def filled_by_index(x):
    out = [None] * len(x)
    for i in range(len(x)):
        out[i] = x[i] * i
    return torch.stack(out)


def filled_from_the_item_before(x):
    out = [None] * (len(x) + 1)
    out[0] = torch.zeros(3)
    for i, r in enumerate(x):
        out[i + 1] = out[i] * 0.5 + r
    return torch.stack(out[1:] + [torch.zeros(3)]) + out[-1]


def numbers_are_filled_in(x):
    out = [0] * (len(x) + 1)
    for i, r in enumerate(x):
        if r.sum() > 0:
            out[i] = i
    return torch.tensor(out)


def some_items_stay_none(x):
    out = [None] * len(x)
    for i, r in enumerate(x):
        if r.sum() > 0:
            out[i] = r
    return torch.stack([torch.zeros(3)] + [r for r in out if r is not None])


def items_differ_in_shape(x):
    out = [None] * len(x)
    for i in range(len(x)):
        out[i] = x[: i + 1]
    return torch.cat(out)


def filled_backwards_from_zero(x):
    out = [0.0] * (len(x) + 1)
    for i in reversed(range(len(x))):
        out[i] = x[i] + 0.9 * out[i + 1]
    return torch.stack(out[:-1])


def made_by_a_comprehension(x):
    out = [None for _ in range(len(x))]
    for i in range(len(x)):
        out[i] = x[i] * i
    return torch.stack(out)


def fillers_are_summed(x):
    out = [0] * (len(x) + 1)
    for i in range(len(x)):
        out[i] = x[i]
    return sum(out) + torch.zeros(3)


def best_so_far(x):
    b = None
    s = -math.inf
    for r in x:
        if r.sum() > s:
            b, s = r, r.sum()
    return torch.zeros(3) if b is None else b


def mean_of_some(x):
    total = 0.0
    k = 0
    for r in x:
        if r[0] > 0:
            total += r.sum()
            k += 1
    return x * (total / max(k, 1))


def zero_becomes_a_row(x):
    total = 0
    for r in x:
        if r[0] < 0:
            continue
        total += r
    return torch.zeros(3) + total


def int_becomes_a_float(x):
    c = 0
    for r in x:
        if r[0] > 0:
            c += r[1].item()
    return x * c


def search_may_find_nothing(x):
    r = first_positive(x)
    return torch.zeros(3) if r is None else r * 2


def type_is_read_inside_a_branch(x):
    total = 0.1
    for r in x:
        total = total * 1.1
        if r[0] > 0:
            total = total + r[1].double()
    return x * total


def type_is_tested(x):
    total = 0.0
    for r in x:
        if r[0] > 0:
            total += r[1]
    return x * isinstance(total, float) + torch.is_tensor(total)


def maximum_with_a_default(x):
    return x * max((r.sum() for r in x), default=0.0)


def unzipped(x):
    ps = []
    for i, r in enumerate(x):
        ps.append((LAYER(r), i, x[:i]))
    a, b, c = zip(*ps, strict=True)
    return torch.stack(a) * torch.tensor(b)[:, None] + torch.cat(c).sum()


def nothing_to_unzip(x):
    return x * len(list(zip(*[(r, r) for r in x], strict=False)))


def mapped_layer(x):
    return torch.stack(list(map(LAYER, x)))


def map_is_lazy(x):
    c = [0]
    t = torch.zeros(3)

    def f(r):
        c[0] += 1
        return r * c[0]

    for y in map(f, x):
        t = t + y * c[0]
        if y[0] > 1:
            break
    return t * c[0]


def mapped_in_pairs(x):
    return torch.zeros(3) + sum(map(lambda a, b: a * b, x, range(len(x))))


def maps_are_nested(x):
    t = torch.zeros(3)
    for i, y in enumerate(map(abs, map(torch.neg, x))):
        t = t + y * i
    return t


def mapped_chunks(x):
    a, b = map(torch.sin, x.chunk(2))
    return a.sum(0) + b.sum(0)


def mapped_builtin(x):
    return x * sum(map(len, [x, x[1:]]))


def first_match(x):
    return x * next((i for i, r in enumerate(x) if r[0] > 0), -1) + any(map(lambda r: r[1] > 0, x))


def maximum_by_a_key(x):
    return max(x, key=lambda r: r[0])


def chained(x):
    return torch.stack(list(itertools.chain([torch.zeros(3)], x, x)))


def pairwise(x):
    t = torch.zeros(3)
    for a, b in itertools.pairwise(x):
        t = t + a * b
    return t


def product(x):
    t = torch.zeros(())
    for i, j in itertools.product(range(x.shape[0]), range(3)):
        t = t * 0.9 + x[i, j] * j
    return t


def other_name_sees_the_append(x):
    a = [torch.zeros(3)]
    hs = a
    for r in x:
        hs = hs + [r]
    hs.append(torch.zeros(3) + 1)
    return torch.stack(a)


def item_is_written_later(x):
    h = torch.zeros(3)
    hs = (h,)
    for r in x:
        h.add_(r)
        hs += (h,)
    return torch.stack(hs)


def one_tensor_is_every_item(x):
    out = [torch.zeros(3)] * len(x)
    for i in range(len(x)):
        out[i] += x[i]
    return torch.stack(out)


NORMED = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(3, 3))


def cached_parametrization(x):
    state = torch.zeros(3)
    with torch.nn.utils.parametrize.cached():
        for r in x:
            state = NORMED(state + r).tanh()
    return state


def parametrization_is_cached_on_one_side(x):
    with torch.nn.utils.parametrize.cached():
        if x.sum() > 0:
            x = NORMED(x)
        return NORMED(x)


def old_constructor_takes_kept_indices(x):
    order, kept = x[:, 0].argsort(stable=True), []
    while order.numel() > 0:
        kept.append(order[0].item())
        order = order[1:][(x[order[1:]] - x[order[0]]).norm(dim=1) > 1.5]
    return torch.LongTensor(kept)


def old_constructors_take_sizes(x):
    filled = torch.FloatTensor(x.size()).fill_(1), torch.Tensor(len(x), 2).zero_()
    return *filled, torch.Tensor([len(x), 2]), torch.IntTensor(range(len(x))), torch.DoubleTensor(x[:, 0].tolist())


def chunks_are_counted_from_a_size(x):
    return torch.cat([piece - piece.mean(0) for piece in x.chunk(math.ceil(len(x) / 4))])


def sections_are_counted_from_a_size(x):
    return torch.stack([piece.sum(0) * len(piece) for piece in torch.tensor_split(x, len(x) // 2 + 2)])


def fixed_axis_has_a_dynamic_count_of_chunks(x):
    return torch.stack([piece.sum(1) for piece in x.chunk(len(x), dim=1)])


def rows_of_numbers_become_a_tensor(x):
    spans = [[i, int(r.argmax())] for i, r in enumerate(x)]
    scores = [(i, r[0].item() / 3) for i, r in enumerate(x)]
    return (
        torch.tensor(spans),
        torch.tensor(scores),
        torch.tensor(scores, dtype=torch.float64),
        x.new_tensor(x.tolist()),
    )


# With no round, these raise an error or have no items to stack.
NEED_A_ROUND = [
    rows_of_numbers_become_a_tensor,
    chunks_are_counted_from_a_size,
    sections_are_counted_from_a_size,
    fixed_axis_has_a_dynamic_count_of_chunks,
    old_constructor_takes_kept_indices,
    old_constructors_take_sizes,
    cached_parametrization,
    parametrization_is_cached_on_one_side,
    tuple_grows,
    list_is_added_to,
    filled_by_index,
    items_differ_in_shape,
    filled_backwards_from_zero,
    made_by_a_comprehension,
    unzipped,
    mapped_layer,
    mapped_chunks,
    maximum_by_a_key,
]
OTHERS = [
    tuple_is_read_back,
    list_is_extended_in_place,
    tuple_grows_in_some_rounds,
    list_grows_at_its_start,
    tuple_is_spliced,
    window_slides,
    tuple_is_replaced,
    filled_from_the_item_before,
    numbers_are_filled_in,
    some_items_stay_none,
    fillers_are_summed,
    best_so_far,
    mean_of_some,
    zero_becomes_a_row,
    int_becomes_a_float,
    search_may_find_nothing,
    type_is_tested,
    type_is_read_inside_a_branch,
    maximum_with_a_default,
    nothing_to_unzip,
    map_is_lazy,
    mapped_in_pairs,
    maps_are_nested,
    pairwise,
    first_match,
    mapped_builtin,
    chained,
    product,
]


@pytest.mark.parametrize("model", NEED_A_ROUND + OTHERS)
def test_it_agrees_with_eager(model):
    inputs = [*rows(5, 2, 9), torch.ones(4, 3), -torch.ones(4, 3)]
    agrees(model, *inputs, *(rows(1, 0) if model in OTHERS else ()), dynamic_shapes=ROWS)


@pytest.mark.parametrize("model", [other_name_sees_the_append, item_is_written_later, one_tensor_is_every_item])
def test_a_copy_never_stands_for_what_is_shared(model):
    with pytest.raises(popgen.PopgenError, match=r"test_loop_idioms\.py"):
        popgen.export(model, tuple(rows(4)), dynamic_shapes=ROWS)


def test_an_item_that_was_never_filled_fails_the_run():
    def model(x):
        out = [None] * len(x)
        for i in range(min(len(x), 99) // 2 * 2):
            out[i] = x[i]
        return torch.stack(out)

    result = agrees(model, *rows(4, 2), dynamic_shapes=ROWS)
    with pytest.raises(popgen.PopgenError):
        result(*rows(3))


@pytest.mark.parametrize("join", [torch.vstack, torch.row_stack, torch.hstack, torch.dstack, torch.column_stack])
@pytest.mark.parametrize("shape", [(), (3,), (3, 1), (1, 3, 1)])
def test_each_way_to_stack_takes_a_list_of_dynamic_length(join, shape):
    def model(x):
        return join([(row * i).view(shape) if shape else row.sum() for i, row in enumerate(x)])

    agrees(model, *rows(4, 1, 7), dynamic_shapes=ROWS)
