"""Runs a sample of an IR operator on a target, and compares it with PyTorch."""

import functools
import itertools
import math

import torch
import torch.nn.functional as F
from popgen.generated.prelude import real_type

from popgen._paths import ROOT
from popgen.exporting import rules
from popgen.exporting.running.sessions import new_session
from popgen.ir.dtypes import COMPLEX, DType
from popgen.passes.rewriting import Conversion
from popgen.targets import writing
from tests.targets.default import samples
from tests.targets.default.running import as_stored, assert_same, built
from tests.targets.default.samples import IMAGE, ROWS, Sample, X

NUMPY = ROOT / "examples" / "numpy_target"
TOLERANCE = {DType.float16: 2e-2, DType.bfloat16: 5e-2, DType.float32: 1e-4, DType.float64: 1e-12}
SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 1.0, -1.0, 1e-30]


def _one(op, inputs, reference, *operands, **attributes):
    return Sample(op, inputs, reference, operands, attributes)


def _negative(*shape):
    return lambda _: torch.arange(math.prod(shape)).reshape(shape) * 3 % 8 - 4


def _fft(function, *arguments):
    return lambda x: torch.view_as_real(function(torch.view_as_complex(x.contiguous()), *arguments))


def _resized(mode, corners):
    name = {"linear": "bilinear", "cubic": "bicubic"}[mode]
    reference = functools.partial(F.interpolate, size=(3, 11), mode=name, align_corners=corners)
    where = "align_corners" if corners else "half_pixel"
    return _one("resize", [(2, 3, ROWS + 1, 6)], reference, None, None, [2, 3, 3, 11], mode, where)


def _sampled(mode, padding, corners):
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    reference = functools.partial(F.grid_sample, mode=name, padding_mode=padding, align_corners=corners)
    return _one("grid_sample", [IMAGE, (ROWS, 3, 3, 2)], reference, mode, padding, corners)


def _unique_rows(x):
    values, inverse, counts = x.unique(dim=0, return_inverse=True, return_counts=True)
    first = [inverse.tolist().index(i) for i in range(len(values))]
    return values, torch.tensor(first, dtype=torch.int64), inverse, counts


SAMPLES = [
    *samples.SAMPLES,
    _one("clip", [X], lambda x: x.clamp(0, 1), 0, 1),
    _one("is_inf", [X], torch.isposinf, False, True),
    Sample("mod", [X], lambda x: x.remainder(3), (3,), low=-30),
    _one("cum_sum", [X], lambda x: F.pad(x[:, 1:], (0, 1)).flip(1).cumsum(1).flip(1), -1, True, True),
    _one("cum_sum", [X], lambda x: x.flip(0).cumsum(0).flip(0), 0, False, True),
    _one("top_k", [(4, ROWS)], lambda x: [y[:2] for y in x.sort(dim=0, stable=True)], 2, 0, False),
    _one("unique", [lambda make: make(3, 2)[torch.arange(ROWS) * 2 % 3]], _unique_rows, 0),
    _one("pad", [X], lambda x: x.new_zeros(len(x), 2), [0, -5, 0, 3]),
    _one("slice", [X], lambda x: x[-3:], [-3], [2**63 - 1], [0]),
    _one("trilu", [X], lambda x: x.triu(-1), -1),
    _one("gather", [X, _negative(2, 3)], lambda x, i: x[:, i], 1),
    _one("gather_elements", [X, _negative(ROWS, 6)], lambda x, i: x.gather(1, i % 4), 1),
    _one("gather_nd", [(ROWS, 4, 3), _negative(ROWS, 1)], lambda x, i: x[torch.arange(len(x)), i[:, 0]], 1),
    _one("dft", [(2, 390, 2)], _fft(torch.fft.ifft), inverse=True),
    _one("dft", [(ROWS + 1, 2, 2)], _fft(torch.fft.fft, 5, 0), 5, 0),
    *(_resized(*case) for case in itertools.product(["linear", "cubic"], [False, True])),
    *(
        _sampled(*case)
        for case in zip(["linear", "cubic"] * 3, ["border", "reflection", "zeros"] * 2, [True, False] * 3, strict=True)
    ),
]
# Which elements of a transform are NaN and which infinite depends on the algorithm. A sample of a region leaves out
# the pixels of weight 0. The other references differ from the IR's operators by definition.
_FINITE_ONLY = {"dft", "roi_align", "deform_conv", "sign", "imag", "unique"}


@functools.cache
def _rules(target):
    return rules.load((), target)


def converted(target, formula, tensors, dynamic=()):
    chosen = _rules(target)
    conversion = Conversion(built(formula, tensors, dynamic), chosen.back_half, 20, chosen.options)
    writing.convert(conversion)
    return conversion


def results(target, formula, tensors, dynamic=()):
    session = new_session(converted(target, formula, tensors, dynamic))
    feeds = {f"x{i}": session.taken(f"x{i}", as_stored(tensor)) for i, tensor in enumerate(tensors)}
    return [session.given(result) for result in session.run(feeds)]


def with_special_values(x):
    """They are spread out, and many rows have none."""
    flat = x.flatten().clone()
    numbers = [1e15, -1e15, *SPECIAL] if x.shape == X else SPECIAL
    places = flat[:: 2 if x.shape == X else 3][: len(numbers)]
    places.copy_(torch.tensor(numbers[: len(places)]))
    return flat.view(x.shape)


def check(target, sample, dtype, rows=ROWS, dynamic=(), special=False):
    tensors = sample.tensors(dtype, rows)
    if special and tensors[0].is_floating_point() and sample.op not in _FINITE_ONLY:
        tensors[0] = with_special_values(tensors[0])
    try:
        found = results(target, sample.formula, tensors, dynamic)
        assert_same(found, sample.expected(dtype, tensors), TOLERANCE.get(real_type(dtype), 0))
    except Exception as error:
        error.add_note(f"{sample.op} on {dtype}, with {rows} rows, dynamic sizes {dynamic} and {special=}")
        raise


def dtypes_of(sample):
    """Without those that every target refuses."""
    dtypes = sample.dtypes()
    if sample.op.startswith("scatter") and sample.operands[-1:] in (("mul",), ("max",), ("min",)):
        return [dtype for dtype in dtypes if dtype.category != COMPLEX]
    is_filter = sample.op == "resize" and sample.operands
    return [dtype for dtype in dtypes if "float" in dtype.name] if is_filter else dtypes


def check_sizes_and_special_values(target, sample):
    dtype = next(
        one for name in ("float32", "int64", "bool", "complex64") for one in dtypes_of(sample) if one.name == name
    )
    check(target, sample, dtype, dynamic=[ROWS], special=True)
    check(target, sample, dtype, rows=0)
    check(target, sample, dtype, rows=0, dynamic=[0])
