"""Each gap in the table of kernels is real."""

import pytest

from popgen.ir.dtypes import COMPLEX, DType
from popgen.ir.legalise.kernels import KERNELS, OPSETS, has_kernel
from tests.ir.legalise.running import run
from tests.ir.legalise.samples import SAMPLES

FIRST = {sample.op: sample for sample in reversed(SAMPLES)}


def runs(sample, dtype, opset):
    try:
        run(sample.formula, *sample.tensors(dtype), opset=opset, legal=False)
    except Exception:
        return False
    return True


@pytest.mark.parametrize("op", sorted(KERNELS.keys() & FIRST.keys()))
def test_a_missing_kernel_fails_without_legalisation(op):
    """The table has one set of dtypes for all opsets, so it is that of the first opset with the operator."""
    sample, kernels = FIRST[op], KERNELS[op]
    dtypes = [dtype for dtype in sample.dtypes() if dtype.category != COMPLEX]
    gaps = [(dtype, kernels.opsets[0]) for dtype in dtypes if dtype not in kernels.dtypes]
    present = [dtype for dtype in (DType.float32, DType.int32, DType.uint8) if dtype in kernels.dtypes & set(dtypes)]
    gaps += [(dtype, kernels.opsets[0] - 1) for dtype in present[:1] if kernels.opsets[0] > OPSETS[0]]
    gaps += [(dtype, kernels.opsets[-1] + 1) for dtype in present[:1] if kernels.opsets[-1] < OPSETS[-1]]
    assert not any(has_kernel(op, dtype, opset) for dtype, opset in gaps)
    assert [gap for gap in gaps if runs(sample, *gap)] == []


def test_every_row_has_a_sample():
    assert KERNELS.keys() - FIRST.keys() == {"random_normal_like", "random_uniform_like"}
