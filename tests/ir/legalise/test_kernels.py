"""Each gap in the table of kernels is real."""

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from popgen.ir.dtypes import COMPLEX, DType
from popgen.ir.legalise.kernels import KERNELS, OPSETS, has_kernel
from tests.ir.legalise.running import built, run
from tests.ir.legalise.samples import ENTRIES, SAMPLES

FIRST = {sample.op: sample for sample in reversed(SAMPLES)}


REGISTRY = [kernel for kernel in get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]


def is_registered(op, dtype, opset):
    """A node without a kernel may still run: as the body of an ONNX function, whose constants are float32."""
    schema = onnx.defs.get_schema(ENTRIES[op]["onnx"], opset)
    name = f"tensor({onnx.TensorProto.DataType.Name(dtype).lower()})"
    return not (schema.has_function or schema.has_context_dependent_function) or any(
        kernel.op_name == schema.name
        and kernel.version_range[0] == schema.since_version
        and any(name in names for names in kernel.type_constraints.values())
        for kernel in REGISTRY
    )


def runs(sample, dtype, opset):
    if not any(node.op == sample.op for node in built(sample.formula, sample.tensors(dtype)).graph.nodes):
        return False  # A shortcut has removed it.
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
    assert [gap for gap in gaps if runs(sample, *gap) and is_registered(op, *gap)] == []


def test_every_row_has_a_sample():
    assert KERNELS.keys() - FIRST.keys() == {"bitcast", "random_normal_like", "random_uniform_like"}
