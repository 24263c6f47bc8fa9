"""Every lowering gives the same graph or the same refusal in both back ends, for good calls and bad."""

import math
import random

import pytest

from popgen import native
from popgen.errors import LoweringError
from popgen.ir.backend import Backend, load_table
from popgen.ir.dtypes import WHOLE_BYTES, DType
from tests.native.twins import assert_agree, attempt

CALLS = 12
SHARDS = 8
STRINGS = [
    "none",
    "mean",
    "sum",
    "prod",
    "amax",
    "constant",
    "reflect",
    "floor",
    "trunc",
    "tanh",
    "L",
    "ij",
    "ij,jk",
    "",
]
FLOATS = [0.0, 0.5, 1.0, 2.0, -2.5, 1e-5, math.inf, math.nan]

pytestmark = pytest.mark.xdist_group("cpp")


def arguments(backend, rng, n, kinds):
    """Tensors mostly share a dtype and a shape, so that many calls get past the checks."""
    dtype = rng.choice([DType.float32] * 12 + [DType.int64] * 3 + list(WHOLE_BYTES))
    shape = [rng.choice([2, 3, n])] * rng.choice([0, 1, 2, 2, 3, 4])

    def tensor():
        other = [rng.choice([0, 1, 2, 3, n]) for _ in range(rng.randrange(4))]
        draw = rng.random()
        if draw < 0.05:
            return number()
        if draw < 0.15:
            return backend.constant([rng.choice([0, 1, -3, 2.5])] * 2, dtype, [2])
        if draw < 0.35:
            return backend.input("other", rng.choice([dtype, DType.int64, DType.bool]), other)
        return backend.input("x", dtype, shape)

    def integer():
        return rng.choice([0, 0, 1, 1, 1, 2, 3, -1, -2] if rng.random() < 0.95 else [2**63 - 1, -(2**63), 7])

    def number():
        return rng.choice([integer(), integer(), rng.choice(FLOATS), rng.choice(FLOATS), True, 1 - 2j, n])

    def of(kind):
        if kind.endswith("?"):
            return of(kind[:-1]) if rng.random() < 0.5 else None
        if kind.endswith("[]"):
            return [of(kind[:-2]) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
        if kind == "size" and rng.random() < 0.2:
            return n
        choices = {"bool": [False, True], "float": FLOATS, "string": STRINGS, "dtype": list(WHOLE_BYTES)}
        return (
            rng.choice(choices[kind]) if kind in choices else {"tensor": tensor, "scalar": number}.get(kind, integer)()
        )

    return [of(kind) for kind in kinds]


def seeded_calls(name, count):
    def work(backend):
        rng, n = random.Random(name), backend.symbol("n", 3)
        backend.input("sized", DType.float32, [n])
        backend.set_differentiating(rng.random() < 0.5)
        kinds = [kind for _, kind in backend.lowerings[name].parameters]
        return [attempt(backend.lower, name, arguments(backend, rng, n, kinds), call) for call in range(count)]

    return work


def test_the_tables_have_the_same_rows():
    assert {name: row.parameters for name, row in native.backend().lowerings.items()} == {
        name: row.parameters for name, row in load_table().items()
    }


@pytest.mark.parametrize("shard", range(SHARDS))
def test_seeded_calls_of_every_lowering_agree(shard):
    outcomes = []
    for name in sorted(load_table())[shard::SHARDS]:
        try:
            outcomes += assert_agree(seeded_calls(name, CALLS))
        except Exception as error:
            error.add_note(f"while lowering {name}")
            raise
    assert 0.2 < sum(isinstance(outcome, str) for outcome in outcomes) / len(outcomes) < 0.7


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("aten::softmax.int", lambda x: [x, 2, None], "axis 2 is out of range for a tensor of rank 2"),
        ("aten::permute.default", lambda x: [x, [0]], "refused: "),
        ("aten::add.Tensor", lambda x: [x, x], "takes 3 arguments, not 2"),
        ("aten::add.Tensor", lambda x: [x, None, 1], "the argument `other` must be of type tensor"),
        ("aten::add.Tensor", lambda x: [x, object(), 1], "the argument `other` must be of type tensor"),
        ("aten::add.Tensor", lambda x: [x, 2**64, 1], "an integer overflows 64 bits"),
        ("aten::reshape.default", lambda x: [x, [[6]]], "the argument `shape` must be of type size"),
        ("aten::reshape.default", lambda x: [x, "6"], "the argument `shape` must be of type size[]"),
        ("aten::absent.default", lambda x: [x], "there is no spec for aten::absent.default"),
    ],
)
def test_a_bad_call_gets_the_same_refusal(name, given, message):
    (outcome,) = assert_agree(lambda one: [attempt(one.lower, name, given(one.input("x", DType.float32, [2, 3])))])
    assert message in outcome


def test_subgraphs_are_handed_over():
    def work(backend):
        x, flag = backend.input("x", DType.float32, [2]), backend.input("flag", DType.bool, [])
        other = backend.input("other", DType.float32, [3])
        index, (inner,) = backend.begin_loop([x])
        branches = []
        for value in (inner, other):
            backend.open_graph()
            branches.append(backend.close_graph([backend.lower("aten::relu.default", [value])[0]]))
        joined = backend.join_branches(flag, *branches, origin=1)
        backend.check(backend.size("less", index, 5), "few steps", origin=2)
        return [joined, backend.end_loop(None, [flag, flag], [x], [inner], joined)]

    assert_agree(work)


def test_a_value_of_another_back_end_is_refused():
    stranger = Backend().input("x", DType.float32, [2])
    with pytest.raises(LoweringError, match="not made by this back end"):
        native.backend().lower("aten::relu.default", [stranger])
