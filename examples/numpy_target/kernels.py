"""The core operators in NumPy. Every program that the writer makes starts with this text."""

from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy the dtype bfloat16)
import numpy as np

KERNELS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "mod": lambda a, b, fmod: np.fmod(a, b) if fmod else np.mod(a, b),
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    **{name: getattr(np, name) for name in ("abs", "floor", "sqrt", "exp", "log", "sin", "cos", "tanh", "matmul")},
    **{name: getattr(np, name) for name in ("equal", "less", "where", "bitwise_and", "bitwise_or", "bitwise_xor")},
    "atan": np.arctan,
    "bit_shift": lambda a, b, direction: a << b if direction == "LEFT" else a >> b,
    "cast": lambda x, to: x.astype(to),
    "bitcast": lambda x, to: x.view(to),
    "reshape": lambda x, shape, allowzero: x.reshape(shape),
    "transpose": lambda x, perm: x.transpose(perm),
    "expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, shape)),
    "concat": lambda *xs, axis: np.concatenate(xs, axis),
    "range": lambda start, limit, delta: np.arange(start, limit, delta),
    "gather": lambda x, indices, axis: np.take(x, indices, axis),
    "gather_nd": lambda x, indices, batch_dims: x[tuple(np.moveaxis(indices, -1, 0))],
    "non_zero": lambda x: np.argwhere(x).T,
    "reduce_sum": lambda x, axes, keepdims: x.sum(axes, x.dtype, keepdims=keepdims),
    "random_uniform": lambda shape, dtype: np.random.default_rng().random(shape, dtype),
    "size_tensor": lambda values, rank: np.array(values if rank else values[0], np.int64),
}


def kernel(function):
    KERNELS[function.__name__.rstrip("_")] = function


@kernel
def slice_(x, starts, ends, axes, steps):
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes), strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


@kernel
def scatter_nd(x, indices, updates, reduction):
    x, places = x.copy(), tuple(np.moveaxis(indices, -1, 0))
    if reduction == "none":
        x[places] = updates
    else:
        KERNELS[reduction].at(x, places, updates)
    return x


@kernel
def reduce_max(x, axes, keepdims):
    lowest = -np.inf if x.dtype.kind == "f" else False if x.dtype == bool else np.iinfo(x.dtype).min
    return x.max(axes, keepdims=keepdims, initial=lowest)


@kernel
def top_k(x, k, axis, largest, sorted):
    if largest:  # Sorting the mirror image keeps equal elements in their order.
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    order = np.take(order, np.arange(k), axis)
    return np.take_along_axis(x, order, axis), order


@kernel
def check(condition, message):
    if not condition:
        raise ValueError(f"An assumption fails: {message}")
    return ()


def run(name, *inputs, **attributes):
    with np.errstate(all="ignore"):
        return KERNELS[name](*inputs, **attributes)


def stored():
    """The weights and constants, from the file beside the program."""
    with np.load(Path(__file__).with_suffix(".npz")) as arrays:
        return dict(arrays)
