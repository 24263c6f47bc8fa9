"""One spec for each place where Python and C++ disagree. Each reports its results as constants."""

import math

from popgen.api import DType, require, spec
from popgen.helpers import constant, scalar_type
from popgen.operatorfactory import op

TEXT = 'a "quote", a\nnewline, */, ??/, \\ and é'


@spec("traps::order", schema="(Tensor x) -> Tensor")
def order(x):
    return op.where(op.sin(x) > op.cos(x), op.exp(x), op.log(x))


@spec("traps::lazy", schema="(Tensor x, int[] xs) -> Tensor")
def lazy(x, xs):
    positive = len(xs) > 0 and xs[0] > 0 and op.sin(x).rank > 0
    return op.exp(x) if positive or (len(xs) > 1 and xs[1] > 0) else op.neg(x)


@spec("traps::divide", schema="(int a, int b) -> Tensor")
def divide(a, b):
    return constant([a // b, a % b], DType.int64)


@spec("traps::overflow", schema="(int a, int b) -> Tensor")
def overflow(a, b):
    return constant([a + b, a * b, -a], DType.int64)


@spec("traps::slices", schema="(int[] xs, int a, int b) -> Tensor")
def slices(xs, a, b):
    return constant([*xs[a:b], *xs[b:a:-1], len(xs) - 5, xs[-1]], DType.int64)


@spec("traps::floats", schema="(float a, float b) -> Tensor")
def floats(a, b):
    return constant([a * a + b, 0.1, 5e-324, 1.7976931348623157e308, -0.0, -math.inf, math.nan], DType.float64)


@spec("traps::rounding", schema="(float[] xs) -> Tensor")
def rounding(xs):
    return constant([round(x) for x in xs], DType.int64)


@spec("traps::aliases", schema="(int[] xs) -> Tensor")
def aliases(xs):
    ys = xs
    ys[0] = 9
    for x in xs:
        xs.append(x)
    return constant(xs + ys, DType.int64)


@spec("traps::branches", schema="(bool flag) -> Tensor")
def branches(flag):
    if flag:  # noqa: SIM108
        chosen = [1]
    else:
        chosen = [2, 3]
    return constant(chosen, DType.int64)


@spec("traps::optional", schema="(int? a, int[]? xs) -> Tensor")
def optional(a, xs):
    return constant([-1 if a is None else a, -1 if xs is None else len(xs)], DType.int64)


@spec("traps::tags", schema="(Scalar s) -> Tensor")
def tags(s):
    return constant(s, scalar_type(s))


@spec("traps::reserved", schema="(int a) -> Tensor")
def default(new):
    double, errno, std, NULL = new + 1, new + 2, new + 3, new + 4
    require(new > 0, TEXT)  # A comment that ends in a backslash \
    return constant([double, errno, std, NULL], DType.int64)


@spec("traps::checked", schema="(Tensor x, Tensor y, int[] counts, int version, str fill) -> Tensor")
def checked(x, y, counts, version, fill):
    """The operators of hand-built graphs, which no built-in lowering reaches."""
    tiled = op.checked_tile(x, constant(counts, DType.int64) if version != 8 else y)
    noise = op.scaled_normal_like(tiled, x.dtype, 0.5, 2.0)
    return op.variadic_max([op.variadic_sum([noise, y], version), op.init(noise.shape, x.dtype, fill)])


@spec("aten::tanh")
def replaced_tanh(x):
    return op.sigmoid(x)
