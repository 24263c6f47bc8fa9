"""What stands for an operator that has no kernel."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType

from popgen.ir.dtypes import DType
from popgen.ir.legalise import functions, integers, layers, movement, reductions, windows
from popgen.ir.legalise.site import Formula, Site
from popgen.ir.legalise.terms import Term


def _named(module: ModuleType, names: str) -> dict[str, Formula]:
    return {name: getattr(module, name) for name in names.split()}


def _false(x: Term, **_: bool) -> Term:
    return x.filled(False, x.shape, DType.bool)


EXPANSIONS: dict[str, Formula] = {
    **_named(functions, "expm1 log1p tan sinh cosh asin acos atan asinh acosh atanh erf"),
    **_named(functions, "leaky_relu prelu elu celu selu hard_sigmoid hard_swish softplus softsign mish gelu"),
    **_named(integers, "bitwise_not bitwise_and bitwise_or bitwise_xor"),
    **_named(layers, "instance_normalization group_normalization rms_normalization gemm attention rnn gru lstm"),
    **_named(movement, "depth_to_space space_to_depth non_zero resize"),
    **_named(windows, "conv conv_transpose col2im average_pool global_average_pool max_pool max_pool_with_indices"),
    "bit_shift": integers.shift_signed,
    "pow": integers.power,
    "cum_prod": reductions.cum_prod,
    "reduce_log_sum_exp": reductions.log_sum_exp,
    "relu": functions.relu,
    "is_nan": _false,
    "is_inf": _false,
}

ON_BOOLS: dict[str, Formula] = {
    **dict.fromkeys(["add", "max", "bitwise_or"], lambda a, b: a | b),
    **dict.fromkeys(["mul", "min", "bitwise_and"], lambda a, b: a & b),
    "bitwise_xor": lambda a, b: a ^ b,
    "bitwise_not": lambda x: ~x,
    "sign": lambda x: x,
    "where": lambda condition, a, b: (condition & a) | (~condition & b),
}


def _identity_loss(site: Site) -> Term:
    x, axes = site.x, list(range(site.x.rank))
    if site["reduction"] == "none":
        return x
    return x.reduce_mean(axes, False) if site["reduction"] == "mean" else x.reduce_sum(axes, False)


# Operators that ONNX lacks. The random ones and those on complex numbers are gone by now.
OUR_OWN: dict[str, Callable[[Site], Term]] = {
    "identity_loss": _identity_loss,
    "stop_gradient": lambda site: site.x,
    "imag": lambda site: site.x.filled(0, site.x.shape),
}
