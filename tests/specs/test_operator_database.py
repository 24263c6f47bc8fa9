"""Every operator of PyTorch's database agrees with eager PyTorch, or is refused for a reason that is on record."""

import contextlib
import re

import pytest
import torch

from popgen import PopgenError
from tests.specs.refusals import NO_SAMPLES, REFUSALS
from tests.specs.samples import OPERATORS, cases, mixed_cases

# For each mode: the dtype, whether a size is dynamic, and how many samples of an operator it tries.
MODES = {
    "float32": (torch.float32, False, 4),
    "dynamic": (torch.float32, True, 1),
    "float16": (torch.float16, False, 1),
    "float64": (torch.float64, False, 1),
    "complex64": (torch.complex64, False, 1),
    "int64": (torch.int64, False, 1),
    "bool": (torch.bool, False, 1),
}

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("op", "mode"),
    [
        pytest.param(op, mode, id=f"{op.full_name}-{mode}")
        for op in OPERATORS
        for mode, (dtype, _, _) in MODES.items()
        if dtype in op.supported_dtypes("cpu")
    ],
)
def test_agrees_with_pytorch(op, mode, pytestconfig):
    dtype, dynamic, count = MODES[mode]
    found = cases(op, dtype, pytestconfig.getoption("samples") or count, dynamic, pytestconfig.getoption("sample_seed"))
    # What is on record must happen, unless other samples are asked for.
    is_strict = not pytestconfig.getoption("samples") and not pytestconfig.getoption("sample_seed")
    if is_strict:
        assert bool(found) != bool(re.fullmatch(NO_SAMPLES, f"{op.full_name}-{mode}")), "update NO_SAMPLES"
    if not found:
        pytest.skip("no sample fits this mode")
    reasons = [reason for pattern, reason in REFUSALS.items() if re.fullmatch(pattern, f"{op.full_name}-{mode}")]
    refusal = None
    for case in found:
        try:
            case.check()
        except PopgenError as error:
            if not any(re.search(reason, str(error)) for reason in reasons):
                raise
            refusal = error
    if refusal:
        pytest.xfail(str(refusal))
    assert not (reasons and is_strict), "this is no longer refused: take it out of REFUSALS"


@pytest.mark.slow
@pytest.mark.parametrize("first", range(8))
def test_inputs_of_mixed_dtypes_agree_with_pytorch_or_are_refused(first):
    agreed = 0
    for op in OPERATORS[first::8]:
        for case in mixed_cases(op):
            try:
                with contextlib.suppress(PopgenError):
                    case.check()
                    agreed += 1
            except AssertionError as error:
                error.add_note(f"{op.full_name} on {[(x.dtype, x.dim()) for x in case.inputs]}")
                raise
    assert agreed >= 10
