"""Each trap gives a wrong result or an error without legalisation, and PyTorch's result with it."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from torch import tensor

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.passes.rewriting import built_in
from popgen.passes.rewriting.driver import Driver
from tests.targets.default.running import assert_same, built, executed, legalise, run, written


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def case(trap, formula, reference, *inputs, opset=20, tolerance=0.0, absolute=None):
    return pytest.param(trap, formula, reference, inputs, opset, (tolerance, absolute), id=trap)


def scattering(trap, kind, name, x, updates, **options):
    def reference(x, index, updates):
        return x.scatter_reduce(0, index, updates, name)

    index = tensor([0, 1, 1])
    return case(trap, lambda x, i, y: x.scatter_elements(i, y, 0, kind), reference, x, index, updates, **options)


def sampling_far(mode, padding, *space):
    def reference(x, grid):
        return F.grid_sample(x, grid, mode if mode == "nearest" else f"bi{mode}", padding, False)

    grid = torch.full((7, len(space)), 0.1)
    grid[:, 0] = tensor([nan, inf, -inf, 1e30, -1e10, 1.2, 0.3])
    inputs = noise(1, 2, *space), grid.view(*[1] * len(space), *grid.shape)
    name = "brings far points into the image"
    return case(name, lambda x, grid: x.grid_sample(grid, mode, padding), reference, *inputs, tolerance=1e-5)


def drifting(formula, reference, *shape):
    return case("drifts over many elements", formula, reference, torch.full(shape, 0.1), tolerance=5e-5)


HOLES = noise(7, 6).fill_diagonal_(nan)
BIG = tensor([2**60 + 1, 3])
SMALL = noise(3, 4, dtype=torch.float64) / 1000
ONES = torch.ones(4, dtype=torch.float64)
LINE = tensor([[[1, nan, 3, -inf, -inf, 2]]])
HEADS = [noise(1, 2, 3, 4), noise(1, 2, 5, 4), noise(1, 2, 5, 6)]

CASES = [
    case("fails on no pixels", lambda x: x.global_average_pool(), lambda x: x.mean(2, True), noise(2, 3, 0)),
    case("fails on no channels", lambda x: x.global_average_pool(), lambda x: x.mean(2, True), noise(2, 0, 4)),
    case("fails on no channels", lambda x: x.average_pool([2], [2], [0, 0]), lambda x: x[..., ::2], noise(2, 0, 4)),
    case(
        "rejects a zero that divides nothing", lambda a, b: [a.mod(b), a / b], lambda a, b: [a, a], BIG[:0], tensor(0)
    ),
    case(
        "is fused wrongly into a product",
        lambda a, b: 1 / a * b,
        lambda a, b: 1 // a * b,
        tensor([2, 1]),
        tensor([6, 6]),
    ),
    case(
        "is optimised away near 0 or 1",
        lambda x: (x.abs() + 1e-60).sqrt(),
        lambda x: x + 1e-30,
        ONES * 0,
        tolerance=1e-15,
        absolute=0,
    ),
    *(
        case("moves an infinite factor into a product", formula, formula, x)
        for formula, x in [
            (lambda x: (x @ x) / -0.0, noise(3, 3).double()),
            (lambda x: (x @ x) * inf, noise(3, 3).double()),
            (lambda x: (x / 0) @ x, tensor([[1, 0.0], [2, 3]])),
            (lambda x: (x @ x) / 2.0**-130, tensor([[1, 0.0], [2, 3]]) / 1024),
        ]
    ),
    *(
        case("moves an infinite factor into a product", formula, lambda x: (x @ x) * inf, noise(3, 3).double())
        for formula in [
            lambda x: (x @ x) * x.filled(0).reciprocal(),
            lambda x: (x @ x) * -x.filled(0).log(),
            lambda x: (x @ x) / x.filled(-1000).exp(),
        ]
    ),
    case("cannot be fused with a clip", lambda x: x.relu().clip(-1, 2), lambda x: x.clamp(0, 2), SMALL),
    case("is optimised away where 1 becomes 0", lambda x: -x.exp().expand([2, 0]), lambda x: x[:, :0], noise(2, 1)),
    case("fails on an empty sum", lambda x: x @ x, lambda x: tensor(0).to(x.dtype), torch.ones(0, dtype=torch.uint32)),
    case(
        "loses NaN",
        lambda x: [x.reduce_max([1], False), x.reduce_min([0], False)],
        lambda x: [x.amax(1), x.amin(0)],
        HOLES,
    ),
    case(
        "skips NaN", lambda x: [x.arg_max(1, False), x.arg_min(0, False)], lambda x: [x.argmax(1), x.argmin(0)], HOLES
    ),
    case("merges NaN with a number", lambda x: x.unique()[0], torch.unique, tensor([2, nan, 1, nan, 2])),
    case(
        "merges NaN with a number",
        lambda x: x.unique(1)[0],
        lambda x: x[:, [1, 0, 3]],
        tensor([[1, 0, 1, nan], [2, 5, 2, 2]]),
    ),
    drifting(lambda x: x.reduce_sum([0], False), lambda x: x.sum(0), 200000, 2),
    drifting(lambda x: x.reduce_mean([0, 1], False), lambda x: x.mean((0, 1)), 500, 500, 2),
    drifting(lambda x: x.global_average_pool(), lambda x: x.mean((2, 3), True), 1, 1, 1000, 1000),
    drifting(lambda x: x.cum_sum(0), lambda x: x.cumsum(0), 100000),
    *(sampling_far(mode, padding, 3, 2) for mode in ("linear", "nearest", "cubic") for padding in ("zeros", "border")),
    sampling_far("linear", "zeros", 3, 2, 2),
    case(
        "spreads NaN to other channels",
        lambda x: x.resize(sizes=[2, 1, 2], mode="linear"),
        lambda x: F.interpolate(x, 2, mode="linear"),
        tensor([[[1, 2, 3, 4]], [[nan, 1, 1, inf]]]),
    ),
    case("gives 0 for no elements", lambda x: x.reduce_mean([0], False), lambda x: x.mean(0), torch.ones(0, 2)),
    case("sums in float64", lambda x: x.reduce_sum([0], False), torch.sum, BIG),
    case("multiplies in float64", lambda x: x.reduce_prod([0], False), torch.prod, BIG),
    case("raises in float64", lambda a, b: a.pow(b), torch.pow, tensor([3, 3, 2, -1, 1]), tensor([39, 77, -1, -3, -2])),
    case("raises in float64", lambda a: a.pow(39), lambda a: a**39, tensor([3, -5])),
    case(
        "shifts by 0 after -inf",
        lambda x: x.reduce_log_sum_exp([1], False),
        lambda x: x[:, 1],
        tensor([[-inf, -500]] * 2),
    ),
    case("hides infinity", lambda x: x.log_softmax(), lambda x: x.log_softmax(0), tensor([inf, 0, 1]).double()),
    case(
        "rejects output padding as wide as the stride",
        lambda x, w, b: x.conv_transpose(w, b, [1], [1, 1], [3], 1, [2]),
        lambda x, w, b: F.conv_transpose1d(x, w, b, 1, 1, 2, 1, 3),
        noise(1, 2, 4),
        noise(2, 3, 2),
        noise(3),
        tolerance=1e-5,
    ),
    case(
        "takes floats only with fmod",
        lambda a, b: a.mod(b),
        torch.remainder,
        tensor([-3.0, 3, 4, 1]),
        tensor([2, -2, -2, -inf]),
    ),
    case("makes infinity finite", lambda x: x.clip(0), lambda x: x.clamp(0), tensor([inf, -inf, nan])),
    case(
        "loses small results",
        lambda x: x.sigmoid(),
        torch.sigmoid,
        tensor([-100.0, -20]).double(),
        tolerance=1e-14,
        absolute=0,
    ),
    case(
        "rounds factors to float32",
        lambda x: x.gemm(x, None, 0.1, transB=True),
        lambda x: x @ x.T * 0.1,
        SMALL * 1000,
        tolerance=1e-14,
    ),
    case(
        "rounds epsilon to float32",
        lambda x, w: [x.layer_normalization(w), x.rms_normalization(w), x.batch_normalization(w, w, w, w * 0)],
        lambda x, w: [F.layer_norm(x, [4]), F.rms_norm(x, [4], eps=1e-5), F.batch_norm(x, w, w * 0, w, w)],
        SMALL,
        ONES,
        opset=23,
        tolerance=1e-13,
    ),
    case(
        "fuses a transpose wrongly with a vector",
        lambda a, b: a.transpose([1, 0]) @ b,
        lambda a, b: a.T @ b,
        noise(3, 4),
        noise(3),
        tolerance=1e-5,
    ),
    case(
        "drifts where the length is no power of two",
        lambda x: x.dft(),
        lambda x: torch.fft.fft(torch.view_as_complex(x)),
        noise(1, 1000, 2),
        tolerance=1e-4,
    ),
    case("wraps late and crops early", lambda x: x.pad([-1, 2], None, "reflect"), lambda x: x[[1, 2, 1, 0]], noise(3)),
    scattering("cannot reduce 16-bit floats", "add", "sum", tensor([1, 2]).half(), tensor([3, 4, 5]).half()),
    scattering("cannot order bools", "max", "amax", tensor([False, False]), tensor([False, True, False])),
    scattering("overwrites NaN", "max", "amax", tensor([nan, 1]), tensor([1, nan, 2])),
    case(
        "infers a window too many",
        lambda x: x.max_pool([2], [2], [1, 1], [1], True),
        lambda x: F.max_pool1d(x, 2, 2, 1, ceil_mode=True),
        noise(1, 1, 5),
    ),
    case(
        "rejects pads as wide as the kernel",
        lambda x: x.max_pool([2], [1], [2, 2], [3]),
        lambda x: F.max_pool1d(F.pad(x, (2, 2), value=-inf), 2, 1, 0, 3),
        noise(1, 1, 5),
    ),
    case("loses NaN and -inf", lambda x: x.max_pool([2], [1], [0, 0], [1]), lambda x: F.max_pool1d(x, 2, 1), LINE),
    case(
        "loses NaN and -inf",
        lambda x: x.max_pool_with_indices([2], [1], [1, 1], [1]),
        lambda x: F.max_pool1d(x, 2, 1, 1, return_indices=True),
        LINE,
    ),
    case(
        "fails on no elements", lambda x, w: x.layer_normalization(w), lambda x, w: x, torch.ones(3, 0), torch.ones(0)
    ),
    case("fails on no elements", lambda x, w: x.rms_normalization(w), lambda x, w: x, noise(3, 0), noise(0), opset=23),
    case(
        "is optimised away near 0 or 1",
        lambda x: (x.abs() * (1 + 1e-12)).sqrt(),
        lambda x: (x * (1 + 1e-12)).sqrt(),
        ONES,
        tolerance=1e-15,
    ),
    case(
        "infers a window too many",
        lambda x: x.average_pool([2], [2], [1, 1], True),
        lambda x: F.avg_pool1d(x, 2, 2, 1, True, False),
        noise(1, 1, 5),
        tolerance=1e-6,
    ),
    case(
        "rejects pads as wide as the kernel",
        lambda x: x.average_pool([2], [1], [2, 2], False, True),
        lambda x: F.avg_pool1d(F.pad(x, (2, 2)), 2, 1),
        noise(1, 1, 5),
        tolerance=1e-6,
    ),
    case(
        "takes a padded kernel for padded input",
        lambda x, w: x.conv(w.pad([0, 0, 1, 0, 0, 1]), None, [1], [0, 0], [1]),
        lambda x, w: F.conv1d(x, F.pad(w, (1, 1))),
        noise(1, 1, 6),
        noise(1, 1, 2),
        tolerance=1e-6,
    ),
    case(
        "does not broadcast a mask's last axes",
        lambda q, k, v, mask: q.attention(k, v, mask),
        F.scaled_dot_product_attention,
        *HEADS,
        noise(1, 5) > 0,
        opset=23,
        tolerance=1e-5,
    ),
    case(
        "closes a row of the lowest number",
        lambda q, k, v, mask: q.attention(k, v, mask),
        F.scaled_dot_product_attention,
        *HEADS,
        tensor([[torch.finfo().min], [-inf], [0]]).repeat(1, 5),
        opset=23,
        tolerance=1e-5,
    ),
]
# By the tests below, by those of near misses, or by the sweep over operators, dtypes and empty inputs.
TESTED_APART = {
    *("has_no_extremes_before_opset_18", "has_no_extremes_of_rows_before_opset_18", "races_on_repeated_indices"),
    *("has_no_antialiasing_before_opset_18", "samples_only_images_before_opset_20", "truncated_remainder"),
    *("gru_ends_the_process_on_an_empty_batch", "lstm_ends_the_process_on_an_empty_batch", "cannot_wrap_nothing"),
    *("fails_on_empty_outputs", "attention_fails_on_no_elements", "does_not_round_float16"),
    *("is_fused_wrongly_into_a_norm", "takes_any_range_for_a_slice"),
}


@pytest.mark.parametrize(("trap", "formula", "reference", "inputs", "opset", "bounds"), CASES)
def test_legalisation_avoids_the_trap(trap, formula, reference, inputs, opset, bounds):
    expected = reference(*inputs)
    assert_same(run(formula, *inputs, opset=opset), expected, *bounds)
    with pytest.raises(Exception):  # noqa: B017  A trap is a wrong number, or an error of the checker or the runtime.
        assert_same(run(formula, *inputs, opset=opset, legal=False), expected, *bounds)


def test_every_remedy_has_a_test(monkeypatch):
    applied, apply = set(), Driver._applied

    def recording(driver, rule, *arguments):
        values = apply(driver, rule, *arguments)
        applied.update([rule.name] if values else [])
        return values

    monkeypatch.setattr(Driver, "_applied", recording)
    for _, formula, _, inputs, opset, _ in (one.values for one in CASES):
        legalise(built(formula, inputs), opset)
    # The shared expansions and the quantised operators have tests of their own.
    own = [rule for rule in built_in().rules if not rule.package.endswith("core") and rule.module != "quantisation"]
    remedies = {rule.name for rule in own if rule.stage == "legalise" and rule.on != "illegal"}
    assert remedies - applied == TESTED_APART


def test_repeated_indices_all_count_on_several_threads():
    """The kernel's race needs luck to show, so only the remedy is pinned."""
    inputs = [torch.zeros(1, 64), torch.zeros(20000, 1, dtype=torch.int64), torch.ones(20000, 64)]
    program = built(lambda x, index, updates: x.scatter_nd(index, updates, "add"), inputs)
    assert_same(executed(written(program), inputs, threads=2), torch.full((1, 64), 20000.0))
    assert "scatter_nd" not in {node.op for node in program.graph.walk()}


@pytest.mark.parametrize(("kind", "gates"), [("gru", 3), ("lstm", 4)])
def test_a_recurrent_layer_takes_an_empty_dynamic_batch(kind, gates):
    """The fault would end the tests too, so only the remedy is pinned."""

    def formula(x, h, w, r):
        return getattr(x, kind)(w, r, None, None, *[h] * (gates - 2), 2, "bidirectional")

    x, h, weights = noise(4, 7, 3), noise(2, 7, 2), [noise(2, 2 * gates, 3), noise(2, 2 * gates, 2)]
    model, whole = written(built(formula, [x, h, *weights], dynamic=[7])), run(formula, x, h, *weights)
    for batch in (0, 1, 7):
        assert_same(executed(model, [x[:, :batch], h[:, :batch], *weights]), [y[..., :batch, :] for y in whole], 1e-6)


def test_attention_takes_no_keys_where_the_data_chooses_them():
    def formula(q, k, chosen):
        return q.attention(k.compress(chosen, 2), k.compress(chosen, 2))

    inputs = [*HEADS[:2], torch.zeros(5, dtype=torch.bool)]
    assert_same(run(formula, *inputs, opset=23), torch.zeros(1, 2, 3, 4))
    with pytest.raises(Exception, match="greater than 0"):
        run(formula, *inputs, opset=23, legal=False)


def test_the_total_of_a_dynamic_tensor_does_not_drift():
    model, x = written(built(lambda x: x.reduce_sum([0], False), [noise(3)], dynamic=[3])), torch.full((10**6,), 0.1)
    assert_same(executed(model, [x]), x.sum(), 1e-6)


@pytest.mark.parametrize("step", [lambda y, x: y.log(), lambda y, x: y + x.log(), lambda y, x: y / x])
def test_a_pool_keeps_a_nan_that_arises_after_a_convolution(step):
    x, w = tensor([[[[1.0, -1, 0, 2, 0, 0]]]]), torch.ones(1, 1, 1, 1)

    def formula(x, w):
        return step(x.conv(w, None, [1, 1], [0] * 4, [1, 1]), x).max_pool([1, 2], [1, 1], [0] * 4, [1, 1])

    assert_same(run(formula, x, w), F.max_pool2d(step(x, x), (1, 2), 1), 1e-6)


def test_antialiasing_names_the_opset_that_has_it():
    def formula(x):
        return x.resize(sizes=[1, 1, 2, 2], mode="linear", antialias=True, exclude_outside=True)

    x = noise(1, 1, 6, 6)
    with pytest.raises(Exception, match="antialias"):
        run(formula, x, opset=17, legal=False)
    with pytest.raises(LoweringError, match="opset_version=18"):
        run(formula, x, opset=17)
    assert_same(run(formula, x, opset=18), F.interpolate(x, (2, 2), mode="bilinear", antialias=True), 1e-5)


def test_sampling_on_a_grid_before_opset_20():
    def formula(x, grid):
        return x.grid_sample(grid, "cubic" if x.rank == 4 else "linear")

    inputs = noise(1, 1, 4, 4), noise(1, 3, 3, 2)
    assert_same(run(formula, *inputs, opset=19), F.grid_sample(*inputs, "bicubic", align_corners=False), 1e-5)
    with pytest.raises(LoweringError, match="opset_version=20"):
        run(formula, noise(1, 1, 2, 2, 2), noise(1, 1, 1, 1, 3), opset=19)


def test_a_count_of_bools_keeps_its_one_node():
    program = built(lambda x: x.cast(DType.int64).reduce_sum([0]), [tensor([True, False])])
    written(program)
    assert [node.op for node in program.graph.nodes] == ["cast", "reduce_sum"]


def test_opset_17_gets_no_attribute_value_of_a_later_one():
    """ONNX Runtime and the checker let these pass, but other tools need not."""

    def formula(x, index):
        return x.pad([1, 1], None, "wrap"), x.scatter_elements(index, -x, 0, "max")

    inputs = [tensor([-1.0, nan, 3]), tensor([0, 0, 2])]
    program = built(formula, inputs)
    assert_same(executed(written(program, 17), inputs), [tensor([3, -1, nan, 3, -1]), tensor([nan, nan, 3])])
    assert not any(value in ("wrap", "max") for node in program.graph.walk() for value in node.attributes.values())


def test_float16_is_rounded_before_a_step():
    def formula(a, b):
        return (a / b).floor(), (a + b / 64).equal(a), (a * b).cast(DType.int64), (a * a * 64).is_inf()

    a, b = noise(2000).half() * 30, noise(2001)[1:].half()
    expected = [(a / b).floor(), a + b / 64 == a, (a * b).long(), (a * a * 64).isinf()]
    assert_same(run(formula, a, b), expected)
    assert not torch.equal(run(lambda a, b: (a / b).floor(), a, b, legal=False)[0], expected[0])
