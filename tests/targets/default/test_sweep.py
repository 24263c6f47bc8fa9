"""Every operator agrees with PyTorch on every dtype that it takes. Run this file as a script to try every opset."""

import pytest
from popgen.generated.prelude import real_type

from popgen.errors import LoweringError
from popgen.ir.dtypes import COMPLEX, DType
from tests.targets.default.running import OPSETS, assert_same, run
from tests.targets.default.samples import ROWS, SAMPLES

TOLERANCE = {DType.float16: 2e-2, DType.bfloat16: 5e-2, DType.float32: 1e-4, DType.float64: 1e-12}


def is_refused(sample, dtype, opset):
    """The refusals that docs/understand/legalisation.md lists."""
    if dtype.category == COMPLEX:
        return sample.op.startswith("scatter") and sample.operands[-1:] in (("mul",), ("max",), ("min",))
    return dtype is DType.uint64 and sample.op in (
        *("reduce_max", "reduce_min", "arg_max", "arg_min", "top_k", "unique", "max_pool", "max_pool_with_indices"),
    )


def check(sample, dtype, opset, rows=ROWS, dynamic=()):
    tensors = sample.tensors(dtype, rows)
    try:
        if is_refused(sample, dtype, opset):
            with pytest.raises(LoweringError):
                run(sample.formula, *tensors, opset=opset)
            return
        results = run(sample.formula, *tensors, opset=opset, dynamic=dynamic)
        assert_same(results, sample.expected(dtype, tensors), TOLERANCE.get(real_type(dtype), 0))
    except Exception as error:
        error.add_note(f"{sample.op} on {dtype} at opset {opset}, with {rows} rows and dynamic sizes {dynamic}")
        raise


def typical(sample):
    names = ("float32", "float64", "int64", "complex64")
    return [dtype for dtype in sample.dtypes() if dtype.name in names]


each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.op)


@each_sample
def test_every_dtype_agrees_with_pytorch(sample):
    for dtype in sample.dtypes():
        check(sample, dtype, 20)


@each_sample
def test_dynamic_sizes_agree_at_other_opsets(sample):
    for dtype in typical(sample):
        for opset in (OPSETS[0], 23, OPSETS[-1]):
            check(sample, dtype, opset, dynamic=[ROWS])


@each_sample
def test_an_empty_input_agrees(sample):
    for dtype in typical(sample):
        check(sample, dtype, 20, rows=0, dynamic=[0])


if __name__ == "__main__":
    failures = 0
    for sample in SAMPLES:
        seen = {}
        for dtype in sample.dtypes():
            for opset in OPSETS:
                for rows, dynamic in [(ROWS, ()), *([(ROWS, [ROWS]), (0, ()), (0, [0])] if opset in (17, 23) else [])]:
                    if (sample.op, opset, dynamic) == ("attention", 23, [0]):
                        continue  # A known difference.
                    try:
                        check(sample, dtype, opset, rows, dynamic)
                    except (Exception, pytest.fail.Exception) as error:
                        seen.setdefault(" ".join(str(error).split())[:40], []).append((dtype, opset, rows, error))
        for cases in seen.values():
            failures += len(cases)
            dtypes, opsets, rows = (sorted({case[i] for case in cases}) for i in range(3))
            print(sample.op, dtypes, opsets, rows, " ".join(str(cases[0][3]).split())[:250], flush=True)
    raise SystemExit(failures > 0)
