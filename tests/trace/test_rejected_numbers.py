"""Compiled code rejects a dynamic number with an error that an eager run does not have. No handler may get that one."""

import runpy

import pytest
import torch

import popgen
from popgen.trace.errors import PinError

HEAD = """import contextlib, datetime, decimal, fractions, json, math
def value(x, n):
    return {}
def model(x):
    n, v = x.shape[0], -7
"""
PLACES = {
    "bare": "v = value(x, n)",
    "handler": "try: v = value(x, n)\n    except TypeError: pass",
    "manager": "with contextlib.suppress(TypeError): v = value(x, n)",
    "loops": "for _ in range(n // 2):\n        for _ in range(n // 2): v = value(x, n)",
}
REJECTING = [
    "pow(2, n, 5)", "abs(-2j * math.pi / n)", "int(decimal.Decimal(n))", "len(json.dumps({n: x.shape}))",
    "(datetime.timedelta(3) * n).days", "int.bit_length(n)",
]  # fmt: skip


@pytest.fixture
def compiled(tmp_path):
    def make(expression, place):
        file = tmp_path / "rejecting.py"
        file.write_text(f"{HEAD.format(expression)}    {PLACES[place]}\n    return x.sum() * v\n")
        return runpy.run_path(str(file))["model"]

    return make


def exported(model):
    return popgen.export(model, (torch.ones(6),), dynamic_shapes=({0: "n"},))


def assert_right(model):
    result = exported(model)
    assert not result.assumptions
    for x in map(torch.ones, (6, 1, 2, 7, 9)):
        torch.testing.assert_close(result(x), model(x))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("expression", REJECTING)
def test_code_that_needs_a_plain_number_is_refused(compiled, expression, place):
    with pytest.raises(PinError, match=r"rejecting.py:\d.*pins the dynamic size `n`"):
        exported(compiled(expression, place))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("expression", ["pow(n, 2, 5)", "pow(2, n % 4, 5)", "int(n < fractions.Fraction(13, 2))"])
def test_what_a_graph_can_compute_is_computed(compiled, expression, place):
    assert_right(compiled(expression, place))


@pytest.mark.parametrize("place", ["handler", "manager"])
@pytest.mark.parametrize("expression", ["iter(n)", "json.dumps([n, {2}])", "n + None", "pow(n, 2.0, 5)", "value(n)"])
def test_an_error_that_a_plain_number_causes_too_is_handled(compiled, expression, place):
    assert_right(compiled(expression, place))
