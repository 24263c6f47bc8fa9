"""What NumPy computes from a dynamic size has NumPy's dtype, and its ways at the corners."""

import math

import numpy as np
import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees, rows

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def summed_roots(n):
    total = np.float32(0)
    for i in range(n):
        total += np.sqrt(np.float32(i))
    return total


def written_array(n):
    sizes = np.array([n, 4])
    sizes += 1
    sizes[1] = 3
    return [sizes[0] / 2, sizes.sum() / 2]


def scaled_array(n):
    sizes, others = np.array([n, 4, 5]), np.array([n, 4])
    sizes[0] = sizes[0] * 0.7
    sizes[1:] = [n / 2, 2.5]
    others.fill(n / 4)
    others.put(1, n / 5)
    return [*sizes, sizes[2] // 0, *others]


NUMBERS = {
    "a function": lambda n: np.sqrt(n),
    "a reduction": lambda n: np.prod((n, 4)) / 3,
    "a short float": lambda n: np.float32(0.1) * n + 1,
    "a scalar on the right": lambda n: [n * np.float32(0.1), n / np.float32(3) + (n == np.int64(3))],
    "an array": lambda n: np.array([n, 4]) / 2,
    "an array of short floats": lambda n: np.arange(3, dtype=np.float32) * n,
    "an array with a dtype": lambda n: [*np.array([n / 2, 4.5], np.int32), *np.asarray((n, 3), dtype=np.float32) / 7],
    "back to Python": lambda n: [np.sqrt(n).item(), float(np.sqrt(n)), math.sqrt(np.int64(2) * n)],
    "tolist": lambda n: (np.array([n, 4]) / 2).tolist(),
    "astype": lambda n: np.ceil(n / 2).astype(int),
    "rounding": lambda n: [np.round(n / 4), np.floor(1 / np.sqrt(n))],
    "a divisor of 0": lambda n: [np.int64(7) // n, np.int64(7) % n],
    "truths": lambda n: [~(np.int64(4) < n), (np.int64(4) < n) + (np.int64(2) < n)],
    "types": lambda n: [isinstance(np.prod([n]), int), type(np.sqrt(n)) is np.float64, np.array([n]).dtype == np.int64],
    "a branch": lambda n: np.sqrt(n) if n > 2 else np.float64(2),
    "a list of dynamic length": lambda n: [np.float32(0.3) * i for i in range(n + 1)],
    "a loop": summed_roots,
    "writes": written_array,
    "writes of floats into integers": scaled_array,
    "skipping NaN": lambda n: [np.fmax(np.sqrt(n - 2), 1), np.fmin(1, np.sqrt(n - 2))],
}


@pytest.mark.parametrize("name", NUMBERS)
def test_a_tensor_of_the_result_has_numpys_dtype(name):
    agrees(lambda x: torch.tensor(NUMBERS[name](len(x))), *rows(6, 0, 1, 3), dynamic_shapes=ROWS)


@pytest.mark.parametrize(
    "ordered",
    [
        lambda v: np.clip(v, 0, 1),
        lambda v: np.max([0, v]),
        lambda v: np.sort([v, 0])[0],
        lambda v: np.array([1, v]).min(),
        lambda v: np.array([1, v]).argmax(),
    ],
)
def test_a_run_fails_that_would_order_nan(ordered):
    result = agrees(lambda x: x * float(ordered(np.sqrt(len(x) - 2))), *rows(6, 2), dynamic_shapes=ROWS)
    with pytest.raises(popgen.PopgenError, match="failed"):
        result(*rows(1))


@pytest.mark.parametrize("ordered", [lambda v: np.max([v, math.nan]), lambda v: np.clip(v, np.array([math.nan]), 9)[0]])
def test_a_fixed_nan_is_not_ordered_beside_a_dynamic_number(ordered):
    with pytest.raises(popgen.PopgenError, match="is NaN"):
        popgen.export(lambda x: x * float(ordered(len(x) / 2)), tuple(rows(6)), dynamic_shapes=ROWS)


def test_a_function_that_treats_objects_otherwise_is_refused():
    with pytest.raises(popgen.PopgenError, match=r"test_numpy\.py"):
        popgen.export(lambda x: x * np.nan_to_num(np.sqrt(len(x) - 5.0)), tuple(rows(6)), dynamic_shapes=ROWS)


def test_an_array_of_tensors_is_no_argument():
    held = np.empty(2, object)
    held[0], held[1] = rows(2, 2)
    with pytest.raises(popgen.PopgenError, match="NumPy array holds a tensor"):
        popgen.export(lambda x, more: x + more[0], (*rows(2), held))
    result = popgen.export(lambda x, more: x * len(more), (*rows(2), np.array([None, None])))
    for other, problem in [(held, "holds a tensor"), (np.array([None]), "is fixed in the graph")]:
        with pytest.raises(popgen.PopgenError, match=problem):
            result(*rows(2), other)


@pytest.mark.parametrize("compare", [lambda a, b: a == b, lambda a, b: a != b])
def test_a_shape_is_compared_with_an_array_axis_by_axis(compare):
    def model(x):
        return x * (1 + int(compare(x.shape, np.array([2, 3])).sum()))

    assert not agrees(model, *rows(2, 3, 1), dynamic_shapes=ROWS).assumptions
