"""Elementwise operators agree with PyTorch on special values, on every overload, and on mixed dtypes."""

import itertools
from math import inf, nan

import pytest
import torch
from torch.nn import functional

from popgen import PopgenError
from popgen.ir.backend import load_table
from tests.specs.comparison import check, exported

aten = torch.ops.aten

EDGES = [nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, -3.0, 0.1, 7.0, 1e-30, -1e30]
FLOATS = [torch.float32, torch.float64]

UNARY = """abs neg sign sgn floor ceil round trunc frac signbit frexp sqrt rsqrt reciprocal square exp exp2 expm1 log
log2 log10 log1p sinh cosh tanh asin acos atan asinh acosh atanh angle logit sigmoid relu nan_to_num isnan isinf
isposinf isneginf isfinite logical_not""".split()
ACTIVATIONS = """elu celu selu silu leaky_relu relu6 hardtanh hardsigmoid hardshrink softshrink softplus logsigmoid
mish""".split()
BINARY = """div floor_divide pow atan2 hypot logaddexp logaddexp2 xlogy maximum minimum fmax fmin heaviside nextafter
clamp_min clamp_max eq ne lt le gt ge isclose logical_and logical_xor""".split()
# Operators with overloads or aliases that the operator database does not call.
OVERLOADED = """add sub rsub subtract _add_relu mul multiply div divide true_divide floor_divide remainder fmod pow
float_power negative absolute fix eq ne lt le gt ge not_equal less less_equal greater greater_equal where clamp clip
clamp_min clamp_max lerp masked_fill xlogy arcsin arccos arctan arcsinh arccosh arctanh arctan2 _prelu_kernel type_as
_neg_view _neg_view_copy bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__ bitwise_left_shift
bitwise_right_shift __lshift__ __rshift__""".split()


def pairs(values, dtype):
    """Two tensors that hold each pair of `values`."""
    return torch.tensor(list(itertools.product(values, values)), dtype=dtype).T.contiguous()


def argument_for(name, argument):
    kind = str(argument.type)
    if argument.name in ("condition", "mask"):
        return torch.rand(2, 3) < 0.5
    if "Tensor" in kind:
        shape = () if argument.name == "value" else (2, 3)
        return torch.randint(1, 6, shape) if "bitwise" in name or "::__" in name else torch.rand(shape) * 2 + 0.1
    return "floor" if argument.name == "rounding_mode" else 2 if "number" in kind or kind == "int" else 0.25


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in load_table()
        if name.startswith("aten::") and name != "aten::where.default"
        if name[6:].split(".")[0] in OVERLOADED or (name.startswith("aten::special_") and "log" not in name[14:17])
        if "softmax" not in name
    ]
    + [f"aten::special_{name}.default" for name in ("log1p", "logit")],
)
def test_each_overload_agrees(name):
    packet, overload = name.removeprefix("aten::").split(".")
    operator = getattr(getattr(aten, packet), overload)
    arguments = {a.name: argument_for(name, a) for a in operator._schema.arguments}
    tensors = [key for key, value in arguments.items() if isinstance(value, torch.Tensor)]

    def call(*inputs):
        given = arguments | dict(zip(tensors, inputs, strict=True))
        positional = [given.pop(a.name) for a in operator._schema.arguments if not a.kwarg_only]
        return operator(*positional, **given)

    check(call, *[arguments[key] for key in tensors])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", UNARY + ACTIVATIONS)
def test_special_values_of_one_operand(name, dtype):
    check(getattr(torch if name in UNARY else functional, name), torch.tensor(EDGES, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", BINARY)
def test_special_values_of_two_operands(name, dtype):
    check(getattr(torch, name), *pairs(EDGES, dtype))


@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_special_values_of_remainders(name):
    check(getattr(torch, name), *pairs(EDGES[:-2], torch.float32))


@pytest.mark.parametrize("name", ["copysign", "floor_divide", "atan2", "nextafter"])
def test_zeros_keep_their_sign(name):
    check(lambda x, y: 1 / getattr(torch, name)(x, y), *pairs([0.0, -0.0, 0.25, -0.25, 3.0, -3.0], torch.float32))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.5])
def test_powers_of_special_values(exponent):
    check(lambda x: x**exponent, torch.tensor(EDGES))


@pytest.mark.parametrize("dtype", [torch.float16, *FLOATS], ids=str)
def test_neighbours_and_exponents_are_exact(dtype):
    info = torch.finfo(dtype)
    values = [0, 1, -2, 1 - info.eps / 2, 3.3, info.max, -info.max, info.tiny, info.tiny * info.eps, info.tiny / 4, inf]
    check(lambda x, y: (torch.nextafter(x, y), *torch.frexp(x)), *pairs(values, dtype), tolerance=0)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_integer_division_is_exact_at_the_ends_of_the_range(dtype):
    def divide(x, y):
        return x // y, x // 3, x // -3, torch.div(x, y, rounding_mode="trunc"), x % y, x.fmod(y), x.gcd(y), x.lcm(y)

    info = torch.iinfo(dtype)
    check(divide, *pairs([info.min + 1, -7, -2, -1, 1, 3, 6, info.max], dtype))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_shifts_and_powers_wrap(dtype):
    check(lambda x, y: (x << y, x >> y, x**y), *pairs([-70, -3, -1, 0, 1, 2, 7, 31, 63, 64], dtype))


def test_float16_is_scaled_by_numbers_that_it_cannot_hold():
    check(lambda x: (x * 1e-3 * 1e5, x / 1e5 * 1e3, x * 1e-8 * 1e7), torch.tensor([3.0, -200.0]).half())


def test_mixed_operands_promote():
    def mix(i, h, d, b):
        return i + 0.5, i * h, h * d, i / i, b + b, b * 2, b.square(), h + i, b.where(b, 2.5), i.clamp(0.5), 2**i, i > d

    check(
        mix,
        torch.tensor([1, 2], dtype=torch.int32),
        torch.rand(2).half(),
        torch.tensor(1.5).double(),
        torch.rand(2) < 1,
    )


def test_numbers_keep_their_digits_in_float64():
    check(
        lambda x: (x * 0.1, x + 0.1, x / 0.3, x.clamp(0.1), x.masked_fill(x > 0.5, 0.1)),
        torch.rand(9).double(),
        tolerance=0,
    )


def test_sizes_serve_as_numbers():
    def scale(x):
        n = x.shape[0]
        return x / n, x * n, x + n, x.clamp(max=n), x.masked_fill(x > 2, n), x**n, x.long() % n, x < n, x // n

    check(scale, torch.rand(3) * 5, others=[(torch.rand(6) * 9,)], dynamic=[{0: "n"}])


def test_clamp_to_nan_gives_nan():
    check(lambda x, bound: (x.clamp(nan), x.clamp(bound), x.clamp(2, 1)), torch.randn(4), torch.tensor(nan))


def test_casts():
    def cast(x, y):
        return x.to(y), x.to("cpu", torch.int32), x.to(device="cpu", dtype=torch.bool), aten._to_copy(x, dtype=y.dtype)

    check(cast, torch.randn(5) * 4, torch.zeros(1).double())


@pytest.mark.parametrize("name", "sqrt log log1p expm1 tan tanh asin acos atan asinh acosh atanh sgn angle".split())
def test_complex_functions_on_both_sides_of_their_cuts(name):
    check(getattr(torch, name), torch.complex(*pairs([0.0, -0.0, 0.5, -0.25, 2.0, -3.0], torch.float32)))


def test_copies_of_complex_views():
    def copies(z, x):
        return aten.view_as_real_copy(z), aten.view_as_complex_copy(x), aten._conj_copy(z), aten._conj_physical(z)

    check(copies, torch.randn(3, dtype=torch.complex64), torch.randn(3, 2))


@pytest.mark.parametrize("view", [torch.real, torch.imag, torch.conj, torch._conj, torch._neg_view, torch.view_as_real])
def test_a_write_through_a_view_reaches_the_complex_tensor(view):
    def write(z):
        z = z.clone()
        view(z)[0].add_(2)
        return z

    check(write, torch.randn(3, dtype=torch.complex64))


def test_a_write_through_a_complex_view_reaches_the_pairs():
    def write(x):
        x = x.clone()
        torch.view_as_complex(x).mul_(1j)
        return x

    check(write, torch.randn(3, 2))


def test_an_unknown_rounding_mode_is_refused():
    with pytest.raises(PopgenError, match="rounding_mode"):
        exported(lambda x: torch.div(x, 2, rounding_mode="ceil"), torch.ones(2))


def test_casts_by_example_and_with_a_layout():
    aten = torch.ops.aten
    check(
        lambda x, i: (aten.to.other(x, i), aten.to.dtype_layout(i, dtype=torch.float64, layout=torch.strided)),
        torch.randn(3) * 9,
        torch.arange(3),
    )


def test_a_write_through_the_conj_overload_reaches_its_base():
    def write(x):
        y = x.clone()
        torch.ops.aten.conj.default(y).add_(2j)
        return y

    check(write, torch.randn(3, dtype=torch.complex64))
