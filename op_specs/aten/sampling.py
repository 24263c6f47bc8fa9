"""Random numbers. They have PyTorch's distributions, but not its streams, so a generator or a seed has no effect."""

from math import log1p, pi, sqrt

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import (
    as_size,
    assume,
    broadcast_shapes,
    clong,
    constant,
    default_float,
    is_complex,
    is_constant,
    is_floating,
    loop,
    provably,
    real_type,
    wide_type,
)
from popgen.operatorfactory import op

from .integers import any_true
from .tensors import LAST, broadcast_to, epsilon, full, largest_integer, take_range, tiny


def float_or(dtype: DType | None) -> DType:
    return default_float() if dtype is None else dtype


def type_like(x: Tensor, dtype: DType | None) -> DType:
    return x.dtype if dtype is None else dtype


def type_or_long(dtype: DType | None) -> DType:
    return DType.int64 if dtype is None else dtype


def fine(shape: list[Size]) -> Tensor:
    """Uniform in float64, for what rounding to float32 would bias: rare events, and tails."""
    return op.random_uniform(shape, DType.float64)


# Real numbers


def uniform(shape: list[Size], dtype: DType, low: float = 0.0, high: float = 1.0) -> Tensor:
    require(low <= high, f"the range from {low} to {high} is empty")
    parts = real_type(dtype)
    draws = op.random_uniform(shape + [2] if is_complex(dtype) else shape, parts)
    if low != 0 or high != 1:
        # The upper bound is excluded, so nothing may round to it.
        top = max(high - 0.75 * epsilon(parts) * abs(high), low)
        draws = op.cast(op.min(op.cast(draws, wide_type(parts)) * (high - low) + low, top), parts)
    return op.view_as_complex(draws) if is_complex(dtype) else draws


def standard_normal(shape: list[Size], dtype: DType) -> Tensor:
    if is_complex(dtype):
        return op.view_as_complex(op.random_normal(shape + [2], real_type(dtype)) * sqrt(0.5))
    return op.random_normal(shape, dtype)


def normal(shape: list[Size], dtype: DType, mean: float, deviation: float) -> Tensor:
    require(deviation >= 0, "the standard deviation cannot be negative")
    return standard_normal(shape, dtype) * deviation + mean


def standard_exponential(shape: list[Size]) -> Tensor:
    """Never 0, so that one can divide by it."""
    return op.max(-op.log(1 - fine(shape)), 1e-17)


expand("rand", lambda shape, dtype: uniform(shape, float_or(dtype)))
expand("rand_like", lambda x, dtype: uniform(x.shape, type_like(x, dtype)))
expand("uniform", lambda x, low, high: uniform(x.shape, x.dtype, low, high))
expand("randn", lambda shape, dtype: standard_normal(shape, float_or(dtype)))
expand("randn_like", lambda x, dtype: standard_normal(x.shape, type_like(x, dtype)))
expand("normal_", lambda x, mean, deviation: normal(x.shape, x.dtype, mean, deviation))
expand("normal_functional", lambda x, mean, deviation: normal(x.shape, x.dtype, mean, deviation))
expand("normal.float_float", lambda mean, deviation, shape, dtype: normal(shape, float_or(dtype), mean, deviation))
expand("normal.Tensor_float", lambda mean, deviation: normal(mean.shape, mean.dtype, 0.0, deviation) + mean)
expand(
    "normal.float_Tensor", lambda mean, deviation: standard_normal(deviation.shape, deviation.dtype) * deviation + mean
)
expand(
    "log_normal",
    lambda x, mean, deviation: op.cast(op.exp(normal(x.shape, wide_type(x.dtype), mean, deviation)), x.dtype),
)
expand("cauchy", lambda x, median, sigma: op.cast(op.tan((fine(x.shape) - 0.5) * pi) * sigma + median, x.dtype))


@spec("normal.Tensor_Tensor")
def normal_of_tensors(mean, deviation):
    draws = standard_normal(broadcast_shapes([mean.shape, deviation.shape]), mean.dtype)
    return draws * op.cast(deviation, mean.dtype) + mean


def exponential_handler(x, rate):
    require(rate > 0, "the rate must be positive")
    return op.cast(standard_exponential(x.shape) / rate, x.dtype)


# Integers


def integers(shape: list[Size], dtype: DType, low: Size, last: Size) -> Tensor:
    """From `low` to `last`, inclusive."""
    assume(low <= last, "the range of the random integers is empty")
    count = constant(last, DType.float64) - low + 1
    if provably(low >= -(2**31) and last < 2**32):
        return op.cast(op.cast(fine(shape) * count, DType.int64) + low, dtype)
    # A float64 has too few bits for a wide range. Draw 63, or all 64 where the range needs them.
    upper, lower = op.cast(fine(shape) * 2**31, DType.int64), op.cast(fine(shape) * 2**32, DType.int64)
    bits = upper * 2**32 + lower
    if is_constant(low) and is_constant(last) and clong(low) <= 0 and clong(last) >= LAST + clong(low):
        require(clong(low) in [0, -LAST - 1] and clong(last) == LAST, "the range holds more than 2**63 integers")
        return op.cast(bits if clong(low) == 0 else op.where(fine(shape) < 0.5, -1 - bits, bits), dtype)
    return op.cast(op.mod(bits, last - low + 1) + low, dtype)


def last_whole(dtype: DType) -> int:
    """Up to this, `dtype` holds every natural number."""
    return int(2 / epsilon(dtype)) if is_floating(dtype) else largest_integer(dtype)


def geometric_handler(x, p):
    require(0 < p < 1, "the probability must be between 0 and 1")
    return op.cast(op.ceil(standard_exponential(x.shape) / -log1p(-p)), x.dtype)


@spec("randint.default", "randint.generator")
def randint(high, shape, dtype):
    return integers(shape, float_or(dtype), 0, high - 1)


@spec("randint.low", "randint.low_generator")
def randint_from(low, high, shape, dtype):
    return integers(shape, float_or(dtype), low, high - 1)


@spec("randint_like.default", "randint_like.generator", "randint_like.Tensor", "randint_like.Tensor_generator")
def randint_like(x, high, dtype):
    return integers(x.shape, type_like(x, dtype), 0, as_size(high) - 1)


@spec("randint_like.low_dtype", "randint_like.low_generator_dtype")
def randint_like_from(x, low, high, dtype):
    return integers(x.shape, type_like(x, dtype), low, high - 1)


expand("random.default", lambda x: integers(x.shape, x.dtype, 0, last_whole(x.dtype)))
expand("random.to", lambda x, high: integers(x.shape, x.dtype, 0, high - 1))
expand(
    "random.from",
    lambda x, low, high: integers(x.shape, x.dtype, low, last_whole(x.dtype) if high is None else high - 1),
)
expand("randperm", lambda n, dtype: op.cast(op.top_k(fine([n]), n)[1], type_or_long(dtype)))


# Choices

expand("bernoulli.default", lambda p: op.cast(fine(p.shape) < op.cast(p, DType.float64), p.dtype))
expand("bernoulli.Tensor", lambda x, p: op.cast(fine(x.shape) < op.cast(p, DType.float64), x.dtype))


@spec("bernoulli.p", "bernoulli_.float")
def bernoulli(x, p):
    require(0 <= p <= 1, "the probability must be between 0 and 1")
    return op.cast(fine(x.shape) < p, x.dtype)


def multinomial_handler(weights, count, replacement):
    weights = op.cast(weights, DType.float64)
    if not replacement or provably(count == 1):
        # Each category is an exponential clock, and they ring in the order of the draws.
        return op.top_k(weights / standard_exponential(weights.shape), count)[1]
    bounds = op.cum_sum(weights, weights.rank - 1)
    draws = fine(weights.shape[:-1] + [count]) * take_range(bounds, -1, -1, LAST)
    # Bisect for the number of bounds that each draw has passed.
    last = weights.shape[-1] - 1
    passed, stride = full(draws.shape, 0, DType.int64), constant(last + 1, DType.int64)
    going = stride > 1
    for _ in loop(64, going):
        stride = (stride + 1) / 2
        candidate = op.min(passed + stride, last)
        passed = op.where(op.gather_elements(bounds, candidate - 1, axis=-1) <= draws, candidate, passed)
        going = stride > 1
    return passed


# By rejection


def standard_gamma(shape: Tensor) -> Tensor:
    """Marsaglia and Tsang's method, in float64. It accepts over 95% of its draws, and needs a shape of at least 1."""
    shape = op.cast(shape, DType.float64)
    d = op.where(shape < 1, shape + 1, shape) - 1 / 3
    result, missing = d, full(shape.shape, True, DType.bool)
    going = constant(True, DType.bool)
    for _ in loop(64, going):
        z = op.random_normal(shape.shape, DType.float64)
        root = 1 + z / op.sqrt(9 * d)
        v = root * root * root
        accepted = (v > 0) & (-standard_exponential(shape.shape) < z * z / 2 + d * (1 - v + op.log(v)))
        result = op.where(missing & accepted, d * v, result)
        missing = missing & ~accepted
        going = any_true(missing)
    return op.where(shape < 1, result * op.exp(-standard_exponential(shape.shape) / shape), result)


def binomial(trials: Tensor, p: Tensor) -> Tensor:
    """Draw the median of as many uniform numbers as there are trials. That settles half of the trials."""
    successes = full(trials.shape, 0, DType.float64)
    going = any_true(trials > 0)
    for _ in loop(1100, going):
        rank = op.floor(trials / 2) + 1
        left = standard_gamma(rank)
        median = left / (left + standard_gamma(op.max(trials + 1 - rank, 1)))
        below = (median < p) & (trials > 0)
        successes = successes + op.where(below, rank, 0)
        trials = op.where(below, trials - rank, rank - 1)
        p = op.where(below, (p - median) / (1 - median), p / median)
        going = any_true(trials > 0)
    return successes


def poisson_handler(x):
    """Skip ahead by most of the expected arrivals. Where that overshoots, those that came in time are binomial."""
    rate = op.cast(x, DType.float64)
    count, zeros = full(x.shape, 0, DType.float64), full(x.shape, 0, DType.float64)
    trials, share = zeros, zeros
    going = any_true(rate > 0)
    for _ in loop(1100, going):
        arrivals = op.max(op.floor(rate * 0.875), 1)
        time = standard_gamma(arrivals)
        in_time, late = time < rate, (time >= rate) & (rate > 0)
        count = count + op.where(in_time, arrivals, 0)
        trials, share = op.where(late, arrivals - 1, trials), op.where(late, rate / time, share)
        rate = op.where(in_time, rate - time, 0)
        going = any_true(rate > 0)
    return op.cast(count + binomial(trials, share), x.dtype)


def binomial_handler(trials, p):
    shape = broadcast_shapes([trials.shape, p.shape])
    counts, chances = [broadcast_to(op.cast(x, DType.float64), shape) for x in [trials, p]]
    return op.cast(binomial(counts, chances), trials.dtype)


expand("_standard_gamma", lambda shape: op.max(op.cast(standard_gamma(shape), shape.dtype), tiny(shape.dtype)))


@spec("_sample_dirichlet")
def dirichlet(concentration):
    draws, dtype = op.max(standard_gamma(concentration), tiny(DType.float64)), concentration.dtype
    return op.clip(op.cast(draws / op.reduce_sum(draws, [-1]), dtype), tiny(dtype), 1 - epsilon(dtype) / 2)
