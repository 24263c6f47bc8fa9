"""Programs with branches and loops. Each runs on `Eager`, with PyTorch, and on `Built`, through a back end."""

import operator

import torch

from popgen.ir.dtypes import DType

_SIZES = {"min": min, "max": max, "less": operator.lt, "equal": operator.eq}


class Eager:
    def aten(self, name, *arguments):
        packet, overload = name.split(".")
        return getattr(getattr(torch.ops.aten, packet), overload)(*arguments)

    def size(self, function, a, b):
        return int((_SIZES.get(function) or getattr(operator, function))(a, b))

    def tensor(self, number, dtype="float32"):
        return torch.tensor(number, dtype=getattr(torch, dtype))

    def item(self, x):
        return int(x)

    def check(self, condition):
        if not condition:
            raise RuntimeError("the check")

    def write(self, x, axis, index, row):
        return x.select_scatter(row, axis, index)

    def branch(self, flag, then, otherwise):
        return then() if flag else otherwise()

    def loop(self, count, body, carried=(), going=None, growing=(), stacked=(), joined=()):
        """`body` gives the next condition if there is one, then the carried, stacked and joined values.

        `stacked` has a shape for each such result, and `joined` an axis and a shape, which say what no round gives.
        """
        state, rows, conditional = list(carried), [], going is not None
        while (count is None or len(rows) < count) and (not conditional or going):
            outputs = list(body(len(rows), *state))
            going = outputs.pop(0) if conditional else None
            state = outputs[: len(state)]
            rows.append(outputs[len(state) :])
        for position, shape in enumerate(stacked):
            state.append(torch.stack([row[position] for row in rows]) if rows else torch.zeros(0, *shape))
        for position, (axis, shape) in enumerate(joined, len(stacked)):
            state.append(torch.cat([row[position] for row in rows], axis) if rows else torch.zeros(shape))
        return state


class Built:
    def __init__(self, backend):
        self.backend, self.size, self.item = backend, backend.size, backend.item

    def aten(self, name, *arguments):
        packet, overload = name.split(".")
        schema = getattr(getattr(torch.ops.aten, packet), overload)._schema.arguments
        given = {one.name: one.default_value for one in schema} | dict(zip((x.name for x in schema), arguments))  # noqa: B905
        row = f"aten::{name}"
        return self.backend.lower(row, [given[key] for key, _ in self.backend.lowerings[row].parameters])[0]

    def tensor(self, number, dtype="float32"):
        return self.backend.tensor(number, DType[dtype])

    def check(self, condition):
        self.backend.check(condition, "the check")

    def write(self, x, axis, index, row):
        return self.aten("select_scatter.default", x, row, axis, index)

    def branch(self, flag, then, otherwise):
        """As the tracer does it: both sides are closed before either has its outputs."""
        backend, sides = self.backend, []
        for side in (then, otherwise):
            backend.open_graph()
            sides.append((side(), backend.close_graph([])))
        for outputs, graph in sides:
            backend.reopen_graph(graph)
            backend.close_graph(outputs)
        return backend.join_branches(flag, sides[0][1], sides[1][1], taken=True)

    def loop(self, count, body, carried=(), going=None, growing=(), stacked=(), joined=()):
        backend = self.backend
        index, state = backend.begin_loop(carried)
        body(index, *state)
        backend.close_graph([])  # An attempt that is dropped.
        index, state = backend.begin_loop(carried, growing)
        outputs = list(body(index, *state))
        flags = [going, outputs.pop(0)] if going else []
        end = len(outputs) - len(joined)
        pieces = [(piece, axis) for piece, (axis, _) in zip(outputs[end:], joined, strict=True)]
        return backend.end_loop(count, flags, carried, outputs[: len(state)], outputs[len(state) : end], joined=pieces)


def add(d, a, b):
    return d.aten("add.Tensor", a, b)


def mul(d, a, b):
    return d.aten("mul.Tensor", a, b)


def sin(d, x):
    return d.aten("sin.default", x)


def total(d, x):
    return d.aten("sum.default", x)


def cut(d, x, start, end, axis=0):
    return d.aten("slice.Tensor", x, axis, start, end)


def row(d, x, index):
    return d.aten("select.int", x, 0, index)


def less(d, a, b):
    return d.tensor(d.size("less", a, b), "bool")


def is_positive(d, x):
    return d.aten("gt.Scalar", total(d, x), 0)


# Each takes `x` of shape [n, m], and `k`, an integer that may be negative.


def sides_of_different_sizes(d, x, k):
    def then():
        return [cut(d, sin(d, x), 1, None), cut(d, x, 1, None), x]

    a, b, c = d.branch(less(d, k, 2), then, lambda: [x, mul(d, x, x), x])
    return [mul(d, a, b), c]


def sides_with_sizes_from_data(d, x, k):
    def then():
        return [d.aten("masked_select.default", x, d.aten("gt.Scalar", x, 0))]

    return [sin(d, *d.branch(less(d, k, 2), then, lambda: [d.aten("sum.dim_IntList", x, [0])]))]


def sides_that_only_pick(d, x, k):
    y, flag, yes, no = sin(d, x), is_positive(d, x), d.tensor(True, "bool"), d.tensor(False, "bool")
    return d.branch(
        less(d, k, 2),
        lambda: [x, yes, no, yes, no, flag, flag, d.tensor(x.shape[0], "int64")],
        lambda: [y, no, yes, flag, flag, yes, no, d.tensor(k, "int64")],
    )


def repeated_and_constant_outputs(d, x, k):
    def then():
        y = sin(d, x)
        return [y, y, d.tensor(2.0, str(x.dtype).removeprefix("torch.")), x]

    return d.branch(less(d, k, 2), then, lambda: [x, x, total(d, x), mul(d, x, x)])


def a_constant_flag(d, x, k):
    (y,) = d.branch(d.tensor(False, "bool"), lambda: [x], lambda: [cut(d, sin(d, x), 1, None)])
    return [mul(d, y, d.tensor(y.shape[0]))]


def a_guarded_division(d, x, k):
    def then():
        return [cut(d, x, 0, d.size("floordiv", x.shape[1], x.shape[0]))]

    def body(i, y):
        return [add(d, y, d.tensor(d.size("mod", x.shape[1], x.shape[0])))]

    return d.branch(less(d, 0, x.shape[0]), then, lambda: [x]) + d.loop(x.shape[0], body, [x])


def only_a_size_is_used(d, x, k):
    def body(i, y, z):
        return [d.aten("cat.default", [y, x]), d.aten("cat.default", [z, sin(d, x)])]

    _, z = d.loop(k, body, [x, x], growing=[[0, -1], [0, -1]])
    return [mul(d, z, d.tensor(z.shape[0]))]


def stacked_rows(d, x, k):
    def body(i, h, unused, same):
        h = sin(d, add(d, h, mul(d, same, d.tensor(i))))
        return [h, add(d, unused, h), same, h, x, d.tensor(1.0)]

    h, _, same, *stacks = d.loop(k, body, [x, x, x], stacked=[x.shape, x.shape, []])
    return [h, same, *stacks]


def the_number_of_the_round(d, x, k):
    def body(i, latest, before):
        return [d.tensor(i, "int64"), latest]

    return d.loop(k, body, [d.tensor(-1, "int64"), d.tensor(-2, "int64")])


def a_bound_picked_in_each_round(d, x, k):
    def body(i, h):
        (end,) = d.branch(less(d, i, 1), lambda: [d.tensor(1, "int64")], lambda: [d.tensor(k, "int64")])
        return [add(d, h, total(d, cut(d, x, 0, d.item(end))))]

    return d.loop(k, body, [x])


def columns_read_many_times(d, x, k):
    def body(i, h):
        column = d.aten("select.int", x, -1, d.size("sub", -1, d.size("mod", i, x.shape[1])))
        return [sin(d, add(d, mul(d, h, column), total(d, x)))]

    return d.loop(d.size("mul", k, d.size("min", x.shape[1], 1)), body, [d.aten("sum.dim_IntList", x, [1])])


def a_count_and_a_condition(d, x, k):
    def body(i, h):
        return [less(d, i, x.shape[0]), sin(d, add(d, h, x)), h, h]

    return d.loop(k, body, [x], less(d, 0, x.shape[0]), stacked=[x.shape], joined=[(1, [x.shape[0], 0])])


def growing_and_shrinking(d, x, k):
    def body(i, cache, rest):
        step = sin(d, d.aten("sum.dim_IntList", cache, [0], True))
        return [less(d, 1, rest.shape[0]), d.aten("cat.default", [cache, step]), sin(d, cut(d, rest, 1, None))]

    return d.loop(None, body, [x, x], less(d, 0, k), growing=[[0, -1], [1, -1]])


def pieces_of_many_lengths(d, x, k):
    def body(i, h):
        count = d.size("mod", i, 3)
        h = sin(d, add(d, h, x))
        return [h, h, cut(d, h, 0, count), cut(d, h, count, None, 1)]

    n, m = x.shape
    return d.loop(k, body, [x], stacked=[[n, m]], joined=[(0, [0, m]), (-1, [n, 0])])


def pieces_until_a_condition(d, x, k):
    def body(i, cache):
        grown = d.aten("cat.default", [cache, sin(d, cut(d, cache, -1, None))])
        return [less(d, d.size("add", i, 1), k), grown, cut(d, grown, i, None)]

    return d.loop(None, body, [x], less(d, 0, k), growing=[[0, -1]], joined=[(0, [0, x.shape[1]])])


def pieces_whose_sizes_only_the_body_knows(d, x, k):
    def body(i):
        piece = sin(d, cut(d, x, i, d.size("add", i, 1)))
        return [piece, cut(d, piece, i, None, 1)]

    return d.loop(x.shape[0], body, stacked=[[0, x.shape[1]]], joined=[(1, [0, 0])])


def nested(d, x, k):
    def inner(j, h):
        (h,) = d.branch(is_positive(d, h), lambda: [sin(d, mul(d, h, x))], lambda: [add(d, h, x)])
        return [h, cut(d, h, j, None)]

    empty = (0, [0, x.shape[1]])
    return d.loop(d.size("min", k, 4), lambda i, h: d.loop(i, inner, [h], joined=[empty]), [x], joined=[empty])


def written_rows(d, x, k):
    def body(i, out, h):
        h = sin(d, add(d, h, row(d, x, i)))
        return [d.write(d.write(out, 0, i, h), 0, d.size("floordiv", i, 2), mul(d, h, h)), h]

    return d.loop(d.size("min", k, x.shape[0]), body, [x, d.aten("sum.dim_IntList", x, [0])])


def written_columns_under_branches_and_loops(d, x, k):
    def inner(j, out):
        column = mul(d, d.aten("select.int", x, 1, j), d.tensor(j))
        position = d.size("sub", -1, j)
        return d.branch(is_positive(d, column), lambda: [d.write(out, 1, position, column)], lambda: [out])

    return d.loop(k, lambda i, out: d.loop(d.size("min", i, x.shape[1]), inner, [out]), [sin(d, x)])


def written_spans(d, x, k):
    def body(i, out):
        start, end = d.size("mul", i, 2), d.size("add", d.size("mul", i, 2), 2)
        return [d.aten("slice_scatter.default", out, sin(d, cut(d, x, start, end)), 0, start, end)]

    return d.loop(k, body, [x])


def written_elements(d, x, k):
    def body(i, out):
        index = d.aten("view.default", d.tensor(i, "int64"), [1])
        return [d.aten("index_put.default", out, [index, d.aten("neg.default", index)], total(d, row(d, x, i)))]

    return d.loop(d.size("min", *x.shape), body, [x])


def rows_that_are_read_again(d, x, k):
    def body(i, out):
        return [d.write(out, 0, i, sin(d, row(d, out, d.size("sub", i, 1))))]

    return d.loop(x.shape[0], body, [x])


WRITING = [written_rows, written_columns_under_branches_and_loops, written_spans, written_elements]
PROGRAMS = [
    sides_of_different_sizes,
    sides_with_sizes_from_data,
    sides_that_only_pick,
    repeated_and_constant_outputs,
    a_constant_flag,
    a_guarded_division,
    only_a_size_is_used,
    stacked_rows,
    the_number_of_the_round,
    a_bound_picked_in_each_round,
    columns_read_many_times,
    a_count_and_a_condition,
    growing_and_shrinking,
    pieces_of_many_lengths,
    pieces_until_a_condition,
    pieces_whose_sizes_only_the_body_knows,
    nested,
    *WRITING,
    rows_that_are_read_again,
]


def trace(program, backend, dtype=DType.float32):
    x = backend.input("x", dtype, [backend.symbol("n", 4), backend.symbol("m", 3)])
    return program(Built(backend), x, backend.item(backend.input("k", DType.int64, []), 2))
