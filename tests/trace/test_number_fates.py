"""All that Python can do with a number gives the eager result at every size, or is refused."""

import builtins
import math
import runpy

import numpy
import pytest
import torch

import popgen
from popgen.trace.errors import TraceError

# In an expression, `n` is a dynamic size, `k` is an integer that may be negative, and `r` is a float.
SOURCE = """
import math, numpy, operator
def model(x):
    n = x.shape[0]
    k, r = n - 5, n / 4 - 1.3
    return [{}]
"""
SIZES = (6, 1, 2, 5, 9, 40)


def words(text):
    return text.split()


def table(pattern, names):
    return {name: pattern.replace("@", name) for name in words(names)}


def operators_of(kind, value, other, names):
    return {
        f"{kind}.__{side}{name}__": f"({value}).__{side}{name}__({other})"
        for name in words(names)
        for side in ("", "r")
    }


def methods(kind, pattern, names):
    return {f"{kind}.{name}": text for name, text in table(pattern, names).items()}


COMPUTED = {
    **operators_of("int", "2 * k + 1", -3, "add sub mul truediv floordiv mod and or xor"),
    **operators_of("int", "n", 2, "pow lshift rshift"),
    **operators_of("float", "r", -0.7, "add sub mul truediv floordiv mod"),
    **operators_of("float", "n / 8", 1.5, "pow"),
    **methods("int", "sum((2 * k + 1).@(-3))", "__divmod__ __rdivmod__"),
    **methods("float", "sum(r.@(-0.7))", "__divmod__ __rdivmod__"),
    **methods("int", "k.@(0)", "__eq__ __ne__ __lt__ __le__ __gt__ __ge__"),
    **methods("float", "r.@(0.2)", "__eq__ __ne__ __lt__ __le__ __gt__ __ge__"),
    **methods(
        "int", "k.@()", "__abs__ __neg__ __pos__ __invert__ __ceil__ __floor__ __trunc__ __round__ conjugate bit_length"
    ),
    **methods("float", "r.@()", "__abs__ __neg__ __pos__ __ceil__ __floor__ __trunc__ __round__ conjugate is_integer"),
    **methods("int", "k.@", "real imag numerator denominator"),
    **methods("float", "r.@", "real imag"),
    "int.as_integer_ratio": "sum(k.as_integer_ratio())",
    "int.is_integer": "k.is_integer() if hasattr(int, 'is_integer') else 0",
    "int.__class__": "k.__class__ is int",
    "float.__class__": "r.__class__ is float",
    **methods(
        "math",
        "math.@(r)",
        "atan ceil cos cosh degrees erf exp expm1 fabs floor isfinite isinf isnan radians sin sinh tan tanh trunc",
    ),
    **methods("math", "math.@(n)", "isqrt log log10 log1p log2 sqrt"),
    **methods("math", "math.@(1 / n)", "acos asin"),
    "math.pow": "math.pow(n, r)",
    "math.prod": "math.prod([n, k, 2])",
    **table("@(r)", "abs int round callable"),
    **table("@(k)", "float"),
    **table("@([k, 0, n])", "all any len max min sum"),
    **table("sum(@([k, 0, n]))", "iter list tuple reversed"),
    "bool": "bool(k)",
    "divmod": "divmod(k, -3)[1]",
    "pow": "pow(k, 3)",
    "range": "len(range(k, 20, 3))",
    "isinstance": "isinstance(k, int) + 2 * isinstance(r, float) + 4 * isinstance(k > 0, bool)",
    "type": "type(k) is int",
    "getattr": "getattr(k, 'real')",
    "hasattr": "hasattr(k, 'bit_length') + 2 * hasattr(r, 'bit_length')",
    "enumerate": "list(enumerate('ab', k))[1][0]",
    "map": "next(map(abs, [k]))",
    "zip": "next(zip([k], [n]))[0]",
    "slice": "slice(k, n).start",
    "next": "next(iter([k]))",
}
# Each of these asks questions of its own, so each is exported on its own.
BRANCHING = {
    **methods("int", "k.@()", "__bool__"),
    **methods("float", "r.@()", "__bool__"),
    **table("@(k) == '1'", "str repr ascii format"),
    **methods("int", "k.@() == '1'", "__str__ __repr__"),
    "int.__format__": "k.__format__('d') == '1'",
    **table("len(@([k, 1]))", "set frozenset"),
    "dict": "dict([(k, 2)]).get(1, 3)",
    "sorted": "sorted([k, 2])[0]",
    "filter": "len(list(filter(None, [k, 1])))",
}
REFUSED = {
    **methods("int", "k.@()", "__float__ __getnewargs__ __hash__ __index__ __int__ __sizeof__ bit_count"),
    **methods("float", "r.@()", "__float__ __getnewargs__ __hash__ __int__ __sizeof__ as_integer_ratio hex"),
    **methods("float", "r.@() == '0.2'", "__str__ __repr__"),
    "float.__format__": "r.__format__('.1f') == '0.2'",
    "float.__getformat__": "r.__getformat__('double')",
    "float.fromhex": "r.fromhex('0x1')",
    "float.from_number": "r.from_number(1)",
    "int.to_bytes": "n.to_bytes(8)",
    "int.from_bytes": "n.from_bytes(b'a')",
    "int.__reduce_ex__": "k.__reduce_ex__(2)",
    "float.__reduce_ex__": "r.__reduce_ex__(2)",
    **methods("math", "math.@(n)", "acosh asinh cbrt erfc exp2 factorial frexp gamma lgamma modf ulp"),
    **methods("math", "math.@(n, 4)", "atan2 comb copysign fmod gcd hypot isclose lcm ldexp nextafter perm remainder"),
    "math.atanh": "math.atanh(1 / (n + 1))",
    "math.dist": "math.dist([n], [1])",
    "math.fsum": "math.fsum([r, 1])",
    "math.fma": "math.fma(r, r, r)",
    "math.sumprod": "math.sumprod([r], [math.hypot(r)])",
    **table("@(n)", "bin bytearray bytes chr complex hash hex oct"),
}
# These take no number, or treat it like any other object.
INDIFFERENT = words("""
    __delattr__ __dir__ __doc__ __getattribute__ __getstate__ __init__ __init_subclass__ __new__ __setattr__
    __reduce__ __subclasshook__
    e inf nan pi tau aiter anext breakpoint classmethod compile copyright credits delattr dir eval exec exit
    globals help id input issubclass license locals memoryview object open ord print property quit setattr
    staticmethod super vars
""")

CORNERS = [
    "k // -2", "-7 % (2 * k + 1)", "k >> 1", "k << 3", "-n >> 2 * n", "k >> 70", "1 << n", "3 << n", "k ** 5", "2 ** n",
    "(-2) ** n", "3 ** (n - 1)", "n ** -2", "n ** 0.5", "r ** 2", "2.0 ** k", "round(k * 25, -1)", "round(n / 2)",
    "int(-r)", "k / 3 // 1", "n < 2**70", "-(2**70) >= k", "n / 2**70", "n * 2**40 % 1000003", "(k > 0) + (k > 1)",
    "k * numpy.int64(3)", "numpy.float64(0.7) * n", "int(numpy.float32(0.7) * (n * 10))", "numpy.int32(3) - n",
    "int(n * 10 * numpy.float32(0.7))", "numpy.sqrt(n)", "numpy.prod([n, k])", "(numpy.arange(3) * n).sum()",
    "(n - numpy.arange(3))[2]", "numpy.int64(5) < n", "numpy.abs(k)", "numpy.ceil(r)", "int(n * 1e15)",
    "int(numpy.ceil(n / 4))", "int(numpy.floor(r))", "numpy.log2(n)", "numpy.float32(n)",
    "pow(k, 2, 5)", "pow(k, 77, -1000003)", "pow(k, 0, 1)", "pow(k, 3, n)",
]  # fmt: skip
REFUSED_CORNERS = [
    "n ** 30", "n * 2**62", "n + 2**64", "n << 62", "n + (2**63 - 1)", "int(n * 1e30)", "(-n) ** 0.5", "round(r, 2)",
    "numpy.arange(n).sum()", "n % 2**64", "n * numpy.uint8(100)", "pow(n, 3, 2**61 - 1)", "pow(n, -1, 41)",
]  # fmt: skip


@pytest.fixture
def compiled(tmp_path):
    def make(*expressions):
        file = tmp_path / "numbers_model.py"
        file.write_text(SOURCE.format(", ".join(expressions)))
        return runpy.run_path(str(file))["model"]

    return make


def exported(model):
    return popgen.export(model, (torch.ones(SIZES[0]),), dynamic_shapes=({0: "n"},))


def assert_computed(compiled, *expressions):
    model = compiled(*expressions)
    result, wrong = exported(model), []
    for x in map(torch.ones, SIZES):
        for expression, got, want in zip(expressions, result(x), model(x), strict=True):
            got, want = (one.item() if isinstance(one, torch.Tensor | numpy.generic) else one for one in (got, want))
            if type(got) is not type(want) or got != (pytest.approx(want, 1e-6) if type(want) is float else want):
                wrong.append((expression, len(x), got, want))
    assert not wrong


def test_every_name_has_a_fate():
    names = [f"{kind.__name__}.{name}" for kind in (int, float) for name in dir(kind)]
    names += [f"math.{name}" for name in dir(math) if name[0] != "_"]
    names += [name for name in dir(builtins) if name[0].islower()]
    decided = COMPUTED | BRANCHING | REFUSED
    assert [name for name in names if name not in decided and name.rpartition(".")[2] not in INDIFFERENT] == []


def test_computed_names_give_the_eager_result(compiled):
    assert_computed(compiled, *COMPUTED.values())


def test_corners_give_the_eager_result(compiled):
    assert_computed(compiled, *CORNERS)


@pytest.mark.parametrize("name", BRANCHING)
def test_branching_names_give_the_eager_result(compiled, name):
    assert_computed(compiled, BRANCHING[name])


def exists(name):
    holder, _, attribute = name.rpartition(".")
    return hasattr({"int": int, "float": float, "math": math, "": builtins}[holder], attribute)


@pytest.mark.parametrize("expression", [text for name, text in REFUSED.items() if exists(name)] + REFUSED_CORNERS)
def test_the_rest_is_refused_with_its_line(compiled, expression):
    model = compiled(expression)
    with pytest.raises(TraceError, match=r"(?s)numbers_model.py:6.*fix-an-export.md#(?!the-model-raises)"):
        exported(model)


@pytest.mark.parametrize("expression", ["2 ** n", "n ** 12", "5 << n", "n * 2**57", "int(n * 1e18)"])
def test_an_overflow_fails_the_run(compiled, expression):
    result = exported(compiled(expression))
    with pytest.raises(popgen.PopgenError, match="fits into 64 bits"):
        result(torch.ones(70))
