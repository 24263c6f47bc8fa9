"""The elements of a constant are those that PyTorch gives the same numbers."""

import math
import random

import pytest
import torch

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType


def elements(numbers, name):
    return list(Builder().constant(numbers, DType[name], [len(numbers)]).data)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_floats_round_to_even_underflow_and_overflow(name):
    rng = random.Random(0)
    numbers = [-0.0, math.inf, math.nan, 65519.99, 65520.0, 3.39e38, 3.4e38, 3.4028235e38, 3.4028236e38, -1e308]
    # With one digit more than the format has, every other number is a tie.
    numbers += [math.ldexp(rng.getrandbits(n), rng.randrange(-160, 120)) for n in (9, 12, 25, 53) for _ in range(1000)]
    numbers += [-number for number in numbers]
    wanted = torch.tensor(numbers, dtype=torch.float64).float().to(getattr(torch, name)).tolist()
    assert list(map(repr, elements(numbers, name))) == list(map(repr, wanted))


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_integers_wrap(name):
    numbers = [sign * 2**bits + step for sign in (1, -1) for bits in (0, 7, 8, 15, 16, 31, 32, 62) for step in (-1, 0)]
    assert elements(numbers, name) == torch.tensor(numbers).to(getattr(torch, name)).tolist()
