"""Both back ends simplify sizes and round constants alike."""

import math
import random

import pytest
import torch

from popgen import native
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.native.reader import read_text
from tests.ir.flow_programs import PROGRAMS, Eager, trace
from tests.ir.programs import Written, floats
from tests.ir.test_long_sizes import STEPS, chain
from tests.native.twins import assert_agree, attempt

FUNCTIONS = ["add", "sub", "mul", "floordiv", "mod", "min", "max", "equal", "less", "less_equal"]
EDGES = [2**31, 2**62, -(2**62), 2**63 - 1, -(2**63)]

pytestmark = pytest.mark.xdist_group("cpp")


@pytest.mark.parametrize("seed", range(20))
def test_random_expressions_make_the_same_polynomials_in_the_same_order(seed):
    def work(backend):
        rng = random.Random(seed)
        pool = [backend.symbol("a", 6), backend.symbol("b", 4, 2, 512), backend.symbol("", None, -(2**62))]
        results = []
        for _ in range(400):
            a, b = (rng.choice(rng.choices([pool, pool[-4:], range(-3, 9), EDGES], [8, 4, 8, 1])[0]) for _ in "ab")
            results.append(size := attempt(backend.size, rng.choice(FUNCTIONS), a, b))
            if not isinstance(size, int | str) and len(str(size)) < 50:
                pool.append(size)
        return results

    assert sum(not isinstance(size, int | str) for size in assert_agree(work)) > 100


@pytest.mark.parametrize("step", STEPS)
def test_long_chains_of_formulas_agree(step):
    def work(backend):
        sizes = [backend.symbol("n", 1000)]
        for _ in range(100):
            sizes.append(STEPS[step](backend, sizes[-1]))
        return sizes

    assert_agree(work)


@pytest.mark.parametrize("program", PROGRAMS)
def test_branches_and_loops_make_the_same_nodes_and_symbols(program):
    assert_agree(lambda backend: trace(program, backend))


@pytest.mark.parametrize("program", PROGRAMS)
def test_branches_and_loops_are_printed_and_read_back(program):
    backend = native.backend()
    read = read_text(backend.text(trace(program, backend)))
    file = Written(Builder(read), read.graph.outputs)
    for k in (0, 3):
        wanted = program(Eager(), torch.tensor(floats(4, 3)), k)
        torch.testing.assert_close([torch.tensor(one) for one in file.run(x=floats(4, 3), k=k)], list(wanted))


def test_deep_formulas_are_printed():
    backend = native.backend()
    backend.input("x", DType.float32, [size := backend.symbol("n", 5)])
    assert backend.text([backend.tensor(chain("scramble", backend, size, 5000), DType.int64)]).count("Mod") == 5000


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_constants_round_and_wrap_alike(dtype):
    rng = random.Random(0)
    numbers = [True, -0.0, math.nan, -math.inf, 65519.99, 65520.0, 2**-25, 3.4028235e38, 3.4028236e38, 1.5 - 2j]
    numbers += [*EDGES, 2**63, -(2**63) - 1, 2**64, 2.0**63, 255, -129, 2**53 + 1, 1 + 2**-8, 1 + 2**-11]
    numbers += [math.ldexp(rng.uniform(-1, 1), rng.randrange(-30, 30)) for _ in range(300)]
    assert_agree(lambda backend: [attempt(backend.constant, [number], dtype, []) for number in numbers])
