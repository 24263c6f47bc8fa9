"""Random chains of data movement agree with NumPy after all passes, at sizes that include 0 and 1."""

import itertools
import math
import os
import random

import numpy
import pytest

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from tests.ir.programs import Written, floats


def step(draw: random.Random, shape: list):
    """A step as a builder call, and as a function of arrays."""
    rank, axis = len(shape), draw.randrange(len(shape))
    order = draw.sample(range(rank), rank)
    cut = draw.randint(0, rank)
    start, end, stride = draw.choice([0, 1, -1]), draw.choice([2, -1, 2**63 - 1]), draw.choice([1, 1, 2])
    dtype = draw.choice([DType.float64, DType.float32, DType.int32, DType.int64])

    def reshape(target):
        return lambda ir, x: op.reshape(ir, x, target(list(x.shape))), lambda a: a.reshape(target(list(a.shape)))

    def widened(sizes):
        return [sizes[axis], *sizes]

    steps = [
        reshape(lambda sizes: [sizes[i] for i in order]),
        reshape(lambda sizes: [*sizes[:cut], math.prod(sizes[cut:])]),
        reshape(lambda sizes: [math.prod(sizes[:cut]), *sizes[cut:]]),
        (lambda ir, x: op.transpose(ir, x, order), lambda a: a.transpose(order)),
        (lambda ir, x: op.unsqueeze(ir, x, [cut]), lambda a: numpy.expand_dims(a, cut)),
        (lambda ir, x: op.cast(ir, x, dtype), lambda a: a.astype(dtype.name)),
        (lambda ir, x: op.neg(ir, x), numpy.negative),
        (lambda ir, x: op.expand(ir, x, widened(x.shape)), lambda a: numpy.broadcast_to(a, widened(a.shape))),
        (
            lambda ir, x: op.slice(ir, x, [start], [end], [axis], [stride]),
            lambda a: a[(slice(None),) * axis + (slice(start, end, stride),)],
        ),
        (
            lambda ir, x: op.slice(ir, x, [0], [x.shape[axis] - 1], [axis]),
            lambda a: a[(slice(None),) * axis + (slice(0, a.shape[axis] - 1),)],
        ),
    ]
    if 1 in shape and rank > 1:
        steps += [(lambda ir, x: op.squeeze(ir, x, [shape.index(1)]), lambda a: a.squeeze(shape.index(1)))] * 3
    return draw.choice(steps)


@pytest.mark.parametrize("seed", range(int(os.environ.get("POPGEN_CHAINS", 150))))
def test_a_chain_agrees_with_numpy(seed):
    draw, ir = random.Random(seed), Builder()
    layout = draw.sample(["m", "n", 1, 2, 3], draw.randint(2, 4))
    x = ir.input("x", DType.float32, [ir.program.sizes.symbol(n) if isinstance(n, str) else n for n in layout])
    functions = []
    for _ in range(draw.randint(2, 6)):
        build, function = step(draw, x.shape)
        x = build(ir, x)
        functions.append(function)
    file = Written(ir, [op.abs(ir, x)])
    for m, n in itertools.product([0, 1, 4], [0, 1, 3]):
        expected = given = 10 * floats(*({"m": m, "n": n}.get(size, size) for size in layout))
        for function in functions:
            expected = function(expected)
        numpy.testing.assert_array_equal(file.run(x=given)[0], abs(expected), strict=True)
