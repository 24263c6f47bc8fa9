"""What is proved about a symbolic size holds for all its values."""

import operator
import random

import pytest

from popgen.errors import LoweringError
from popgen.ir import sizes
from popgen.ir.sizes import SizeTable, Sym

FUNCTIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (sizes.floordiv, operator.floordiv),
    (sizes.mod, operator.mod),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.less, operator.lt),
    (sizes.less_equal, operator.le),
    (sizes.equal, operator.eq),
]
MEANINGS = {"floordiv": operator.floordiv, "mod": operator.mod, "min": min, "max": max, "sum": operator.pos}
MEANINGS |= {"is_zero": lambda a: a == 0, "is_natural": lambda a: a >= 0}


def evaluate(size, values):
    if not isinstance(size, Sym):
        return size
    total = 0
    for monomial, factor in size.terms:
        for atom in map(size.table.atoms.__getitem__, monomial):
            operands = [evaluate(operand, values) for operand in atom.operands]
            factor *= values[atom.name] if atom.kind == "symbol" else MEANINGS[atom.kind](*operands)
        total += factor
    return total


@pytest.mark.parametrize("seed", range(4))
def test_simplification_and_bounds_hold_for_every_value(seed):
    chance = random.Random(seed)
    for _ in range(400):
        table = SizeTable()
        runs = [{name: chance.choice([0, 1, 2, 3, 7, 16, 45]) for name in "ab"} for _ in range(12)]
        pool = [(table.symbol(name), [run[name] for run in runs]) for name in "ab"]
        pool += [(n, [n] * len(runs)) for n in chance.sample([-4, -1, 1, 2, 3, 4, 6, 16], 3)]
        for _ in range(8):
            symbolic, plain = chance.choice(FUNCTIONS)
            (a, left), (b, right) = chance.choice(pool[-4:]), chance.choice(pool)
            if plain in (operator.floordiv, operator.mod) and 0 in right:
                continue
            size, expected = symbolic(a, b), list(map(plain, left, right))
            low, high = sizes.bounds(size)
            assert [evaluate(size, run) for run in runs] == expected, (symbolic, a, b, size)
            assert low <= min(expected) and max(expected) <= high, size
            if max(map(abs, expected)) < 10**6:
                pool.append((size, expected))


def test_common_identities_are_proved():
    table = SizeTable()
    n, m = table.symbol("n"), table.symbol("m")
    assert (n * m * 32) // (n * m) == 32
    assert (n - 16) // 16 + 1 == n // 16
    assert n // 2 // 2 == n // 4
    assert sizes.minimum(n, 2**63 - 1) == n
    assert sizes.less_equal(sizes.minimum(n, 512), n) == 1
    assert sizes.RULES.broadcast(sizes.minimum(n, 512), n) == n
    assert str(2 * n + m - 1) == "2*n + m - 1"


def test_an_example_proves_nothing():
    assert isinstance(sizes.equal(SizeTable().symbol("n", 1), 1), Sym)


def test_overflow_is_an_error():
    with pytest.raises(LoweringError, match="overflows"):
        SizeTable().symbol("n") * 2**62 * 2


def test_a_deeply_nested_size_has_a_short_text_that_names_its_symbols():
    table = SizeTable()
    size, other, _ = table.symbol("n"), table.symbol("m"), table.symbol("unused")
    for step in range(3, 60):
        size = size % step + (size + other) % (step + 1)
    assert len(str(size)) < 300
    assert "(n, m)" in str(size)
