"""The spec language means the same in Python and C++. All specs here are compiled in one batch, as a user's package."""

import math
import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from popgen.codegen.driver import generate
from popgen.ir.dtypes import DType
from tests.native import random_specs
from tests.native.twins import assert_agree, attempt

# For a longer sweep: POPGEN_RANDOM_SPECS=1000:1200 pytest tests/native/test_language.py
SEEDS = range(*map(int, os.environ.get("POPGEN_RANDOM_SPECS", "0:40").split(":")))
LOWEST, HIGHEST = -(2**63), 2**63 - 1
OVERFLOW = "refused: an integer overflows 64 bits"

pytestmark = pytest.mark.xdist_group("cpp")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    root = tmp_path_factory.mktemp("language")
    (specs := root / "specs").mkdir()
    shutil.copy(Path(__file__).with_name("trap_specs.py"), specs)
    for half in (0, 1):
        rules = [random_specs.random_spec(f"random::case{seed}", seed) for seed in SEEDS[half::2]]
        (specs / f"random{half}.py").write_text("\n\n\n".join([random_specs.HEADER, *rules]), encoding="utf-8")
    generate([specs], root / "language_specs")
    sys.path.insert(0, str(root))
    yield ["language_specs.python"]
    sys.path.remove(str(root))


def calls_of_random_spec(packages, seed):
    def work(backend):
        rng, n, results = random.Random(seed), backend.symbol("n", 5), []
        x = backend.input("x", DType.float32, [2, n])
        for _ in range(30):
            a, b, *xs = (rng.choice([*range(-4, 6)] * 3 + [LOWEST, HIGHEST]) for _ in range(rng.randint(2, 7)))
            f = rng.choice([0.1, -2.5, 0.5, 3.0, 1e-7, 123456789.0, -0.0, 1e300, math.inf, math.nan])
            s, o = rng.choice([True, 1, 1.0, -2, 0.25, 1 + 2j, n]), rng.choice([None, 0, 3])
            given = [x, a, b, f, xs, rng.choice([n, n, 4]), s, o, rng.random() < 0.5, rng.choice(["", "*/", "é"])]
            results.append(attempt(backend.lower, f"random::case{seed}.default", given))
        return results

    return assert_agree(work, packages)


def test_random_specs_agree(packages):
    lowered = 0
    for seed in SEEDS:
        try:
            lowered += not all(isinstance(outcome, str) for outcome in calls_of_random_spec(packages, seed))
        except Exception as error:
            error.add_note(random_specs.random_spec(f"random::case{seed}", seed))
            raise
    # A spec that refuses every call proves little.
    assert lowered > 0.7 * len(SEEDS)


@pytest.mark.parametrize(
    ("dtype", "arguments", "wanted"),
    [
        (DType.float32, [[2], 13, "zero"], "variadic_max"),
        (DType.float32, [[0], 13, "zero"], "must be at least 1"),
        (DType.float32, [[2], 8, "zero"], "must be a constant"),
        (DType.float32, [[2], 6, "zero"], "does not broadcast"),
        (DType.float32, [[1], 13, "one"], "`init_type` is 'one'"),
        (DType.float64, [[1], 13, "zero"], "must be float16 or float32"),
    ],
)
def test_the_checks_of_hand_built_graphs_agree(packages, dtype, arguments, wanted):
    def work(backend):
        inputs = [backend.input("x", dtype, [3]), backend.input("y", dtype, [1])]
        return [attempt(backend.lower, "traps::checked.default", inputs + arguments)]

    assert wanted in str(assert_agree(work, packages))


@pytest.mark.parametrize(
    ("name", "arguments", "wanted"),
    [
        ("divide", [-7, 2], (-4, 1)),
        ("divide", [7, -2], (-4, -1)),
        ("divide", [1, 0], "refused: division by zero"),
        ("divide", [LOWEST, -1], OVERFLOW),
        ("overflow", [HIGHEST, 1], OVERFLOW),
        ("overflow", [2**32, 2**31], OVERFLOW),
        ("overflow", [LOWEST, 1], OVERFLOW),
        ("slices", [[1, 2, 3], -2, HIGHEST], (2, 3, 3, -2, 3)),
        ("slices", [[1, 2, 3], LOWEST, 1], (1, 2, 1, -2, 3)),
        ("slices", [[], 0, 1], "refused: index -1 is out of range for a list of 0"),
        # A fused multiply-add would give 2**-60 first.
        ("floats", [1 + 2**-30, -1 - 2**-29], (0.0, 0.1, 5e-324, 1.7976931348623157e308, -0.0, -math.inf, math.nan)),
        ("rounding", [[0.5, 1.5, 2.5, -0.5, -2.5]], (0, 2, 2, 0, -2)),
        ("aliases", [[1, 2]], (1, 2, 1, 2, 9, 2)),
        ("branches", [False], (2, 3)),
        ("optional", [0, []], (0, 0)),
        ("optional", [None, None], (-1, -1)),
        *(("tags", [number], (number,)) for number in (True, 1, 1.0, 1 + 0j)),
        ("reserved", [1], (2, 3, 4, 5)),
        ("reserved", [0], 'refused: a "quote", a\nnewline, */, ??/, \\ and é'),
    ],
)
def test_a_trap_gives_the_result_of_python(packages, name, arguments, wanted):
    (outcome,) = assert_agree(lambda one: [attempt(one.lower, f"traps::{name}.default", arguments)], packages)
    assert repr(outcome if isinstance(outcome, str) else outcome[0].data) == repr(wanted)


@pytest.mark.parametrize(
    ("name", "arguments", "wanted"),
    [
        ("traps::order", [], ["sin", "cos", "greater", "exp", "log", "where"]),
        ("traps::lazy", [[]], ["neg"]),
        ("traps::lazy", [[0, 1]], ["exp"]),
        ("traps::lazy", [[1]], ["sin", "exp"]),
        ("aten::tanh", [], ["sigmoid"]),
    ],
)
def test_nodes_are_built_in_the_order_of_the_users_spec(packages, name, arguments, wanted):
    backends = []

    def work(backend):
        backends.append(backend)
        return [backend.lower(f"{name}.default", [backend.input("x", DType.float32, [2]), *arguments])]

    assert_agree(work, packages)
    assert [node.op for node in backends[-1].finish([]).graph.nodes] == wanted
