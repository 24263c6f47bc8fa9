"""The tables of what is legal agree with the schemas of ONNX, and with the kernels of ONNX Runtime."""

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from popgen.ir.dtypes import COMPLEX, DType
from popgen.passes.rewriting import built_in
from tests.targets.default.running import OPSETS, built, run
from tests.targets.default.samples import ENTRIES, SAMPLES

FIRST = {sample.op: sample for sample in reversed(SAMPLES)}
STANDARD, DEFAULT = built_in("onnx"), built_in()
NARROWED = sorted(op for op, rows in DEFAULT.legal.items() if rows != STANDARD.legal[op])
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


def real_dtypes(op):
    return [dtype for dtype in FIRST[op].dtypes() if dtype.category != COMPLEX]


def is_in_schema(op, dtype, opset):
    try:
        schema = onnx.defs.get_schema(ENTRIES[op]["onnx"], opset)
    except (KeyError, onnx.defs.SchemaError):
        return False
    name = f"tensor({onnx.TensorProto.DataType.Name(dtype).lower()})"
    return not schema.deprecated and name in schema.inputs[op == "where"].types


def test_the_onnx_target_allows_what_the_schemas_allow():
    differing = {
        (op, dtype)
        for op in FIRST
        for dtype in real_dtypes(op)
        for opset in OPSETS
        if STANDARD.is_legal(op, dtype, opset) != is_in_schema(op, dtype, opset)
    }
    assert differing == {("layer_normalization", DType.float64), ("rms_normalization", DType.float64)}


def test_the_default_target_allows_only_standard_nodes():
    nodes = [(op, dtype, opset) for op in NARROWED if op in FIRST for dtype in real_dtypes(op) for opset in OPSETS]
    assert [node for node in nodes if DEFAULT.is_legal(*node) and not STANDARD.is_legal(*node)] == []


@pytest.mark.parametrize("op", [op for op in NARROWED if op in FIRST])
def test_a_missing_kernel_fails_without_legalisation(op):
    """The table has one set of dtypes for all opsets, so it is that of the first opset with the operator."""
    dtypes = real_dtypes(op)
    opsets = [opset for opset in OPSETS if any(DEFAULT.is_legal(op, dtype, opset) for dtype in dtypes)] or OPSETS
    gaps = [(dtype, opsets[0]) for dtype in dtypes if not DEFAULT.is_legal(op, dtype, opsets[0])]
    gaps += [(DType.float32, opsets[-1] + 1)] if opsets[-1] < OPSETS[-1] else []
    gaps = [gap for gap in gaps if STANDARD.is_legal(op, *gap)]
    assert [gap for gap in gaps if runs(FIRST[op], *gap) and is_registered(op, *gap)] == []


def test_every_row_has_a_sample():
    assert set(NARROWED) - FIRST.keys() == {"random_normal_like", "random_uniform_like"}
