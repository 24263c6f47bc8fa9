"""Builds a graph from a formula, and runs it on ONNX Runtime with or without legalisation."""

import io

import onnx
import onnxruntime
import torch

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.sizes import example_of
from popgen.onnx_writer import save
from popgen.passes.rewriting import Conversion, built_in
from tests.targets.default.terms import Term

onnxruntime.set_default_logger_severity(4)

OPSETS = range(built_in().opsets[0], built_in().opsets[1] + 1)


def ir_type(tensor):
    return DType[str(tensor.dtype).removeprefix("torch.")]


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def built(formula, tensors, dynamic=()):
    """Each size in `dynamic` is a symbol. NumPy lacks bfloat16, so that crosses the boundary as float32."""
    ir = Builder()
    symbols = {size: ir.program.sizes.symbol(f"n{size}", size) for size in dynamic}
    terms = []
    for i, tensor in enumerate(tensors):
        dtype = ir_type(tensor)
        shape = [symbols.get(size, size) for size in tensor.shape]
        terms.append(
            Term(ir, ir.input(f"x{i}", DType.float32 if dtype is DType.bfloat16 else dtype, shape)).cast(dtype)
        )
    results = [term.cast(DType.float32) if term.dtype is DType.bfloat16 else term for term in listed(formula(*terms))]
    ir.graph.outputs = [term.value for term in results]
    ir.program.output_names = [f"y{i}" for i in range(len(results))]
    return ir.program


def repeat(count, first, step):
    """The state after a loop, whose body is `step(state)`."""
    ir, values = first[0].ir, [term.value for term in first]
    last = step([Term(ir, value) for value in ir.begin_loop(values)[1]])
    return [Term(ir, value) for value in ir.end_loop(count, [], values, [term.value for term in last], [])]


def _legalises(step):
    return getattr(step, "text", step).endswith(("split_complex", "legalise", "fine_points"))


def convert(program, opset, target="default", takes=lambda step: True, **options):
    chosen = built_in(target).replace(steps=tuple(filter(takes, built_in(target).steps)))
    Conversion(program, chosen, opset, chosen.options | options).run()


def legalise(program, opset):
    convert(program, opset, takes=_legalises)


def written(program, opset=20, legal=True, target="default", **options):
    convert(program, opset, target, lambda step: legal or not _legalises(step), **options)
    file = io.BytesIO()
    save(program, file, opset)
    return file.getvalue()


def as_stored(tensor):
    tensor = tensor.float() if tensor.dtype is torch.bfloat16 else tensor
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def executed(model, tensors, threads=1):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {one.name: as_stored(tensors[int(one.name[1:])]).contiguous().numpy() for one in session.get_inputs()}
    return [torch.from_numpy(array.view(array.dtype.name)) for array in session.run(None, feeds)]


def run(formula, *tensors, opset=20, legal=True, dynamic=(), **options):
    """The outputs, whose sizes must be those that the shape rules gave."""
    program = built(formula, tensors, dynamic)
    promised = [[example_of(size) for size in value.shape] for value in program.graph.outputs]
    results = executed(written(program, opset, legal, **options), tensors)
    for sizes, result in zip(promised, results, strict=True):
        assert all(size in (None, real) for size, real in zip(sizes, result.shape, strict=False)), (sizes, result.shape)
    return results


def assert_same(results, expected, tolerance=0.0, absolute=None):
    expected = [as_stored(tensor) for tensor in listed(expected)]
    for got, want in zip(results, expected, strict=True):
        rtol = tolerance if want.is_floating_point() else 0
        atol = rtol if absolute is None else absolute
        torch.testing.assert_close(got, want, rtol=rtol, atol=atol, equal_nan=True)
