"""Code that popgen does not follow may reject a dynamic number, or write it into a string."""

import collections
import contextlib
import runpy

import pytest
import torch

import popgen
from popgen.trace.errors import PinError, TraceError

HEAD = """import collections, contextlib, csv, datetime, decimal, fractions, io, json, logging, math, pprint, string
Pair = collections.namedtuple("Pair", "a b")
def value(x, n):
    return {}
def model(x):
    n, v = x.shape[0], -7
"""
PLACES = {
    "bare": "v = value(x, n)",
    "handler": "try: v = value(x, n)\n    except TypeError: pass",
    "beside text": "label = f'{n} rows'\n    try: v = value(x, n)\n    except TypeError: pass",
    "manager": "with contextlib.suppress(TypeError): v = value(x, n)",
    "loops": "for _ in range(n // 2):\n        for _ in range(n // 2): v = value(x, n)",
}
REJECTING = [
    "pow(2, n, 5)", "abs(-2j * math.pi / n)", "int(decimal.Decimal(n))",
    "(datetime.timedelta(3) * n).days", "int.bit_length(n)",
    "json.dump(Pair(n, 0), io.StringIO())", "json.dump([n % 2], io.StringIO())",
]  # fmt: skip
WRITING = [
    "json.dumps({n: x.shape})", "json.dumps(n, default=str)", "string.Template('$n').substitute(n=n)",
    "pprint.pformat([n])", "(csv.writer(file := io.StringIO()).writerow([n]), file.getvalue())[1]",
]  # fmt: skip
FAILING = [
    "iter(n)", "json.dumps([n, {2}])", "n + None", "pow(n, 2.0, 5)", "value(n)", "chr(globals())",
    "chr([row for row in x])", "chr(tuple(row for row in x))", "chr((ring := []).append(ring) or ring)",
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
    with pytest.raises(PinError, match=r"(?s)rejecting.py:\d.*take `n` out of dynamic_shapes"):
        exported(compiled(expression, place))


@pytest.mark.parametrize("expression", WRITING)
def test_a_librarys_string_may_be_logged(compiled, expression):
    assert_right(compiled(f"logging.debug({expression}) or n", "handler"))


@pytest.mark.parametrize("expression", WRITING)
def test_a_librarys_string_cannot_be_read(compiled, expression):
    with pytest.raises(TraceError, match=r"rejecting.py:\d.*depends on the characters"):
        exported(compiled(f"len({expression})", "handler"))


@pytest.mark.parametrize("kind", [collections.UserDict, collections.OrderedDict])
def test_a_call_that_fails_halfway_acts_once(kind):
    def model(x):
        sizes, counts = kind(), collections.Counter()
        with contextlib.suppress(TypeError):
            sizes.update([("rows", len(x)), None])
        with contextlib.suppress(TypeError):
            counts.update(["calls", [len(x)]])
        return x * sizes["rows"] + counts["calls"]

    assert_right(model)


def test_a_number_from_the_data_is_refused_as_such(compiled):
    with pytest.raises(PinError, match=r"rejecting.py:\d.*depends on the values of a tensor"):
        exported(compiled("int(decimal.Decimal(x.max().item()))", "handler"))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("expression", ["pow(n, 2, 5)", "int(n < fractions.Fraction(13, 2))"])
def test_what_a_graph_can_compute_is_computed(compiled, expression, place):
    assert_right(compiled(expression, place))


@pytest.mark.parametrize("place", ["handler", "manager"])
@pytest.mark.parametrize("expression", FAILING)
def test_an_error_that_a_plain_number_causes_too_is_handled(compiled, expression, place):
    assert_right(compiled(expression, place))
