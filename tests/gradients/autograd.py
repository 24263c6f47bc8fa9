"""Holds the gradients of exported functions, and of single IR operators, against autograd."""

import io

import onnxruntime
import torch
from torch.utils import _pytree as pytree

import popgen
from popgen import differentiate, onnx_writer, passes
from popgen.ir.builder import Builder
from popgen.pytorch.dtypes import ir_type

# In a shape: an axis that is dynamic, and is run at each of `SIZES`.
N = "n"
SIZES = (4, 7)


def normal(*shape):
    return shape, torch.randn


def between(low, high, *shape):
    return shape, lambda sizes: torch.rand(sizes) * (high - low) + low


def coarse(*shape):
    """Multiples of a half, which hit ties, zeros and kinks."""
    return shape, lambda sizes: torch.randint(-3, 4, sizes) / 2


def among(values, *shape):
    return shape, lambda sizes: torch.tensor(values)[torch.randint(len(values), sizes)]


def weighted_sum(result):
    """A loss in which the elements of the results have unequal weights."""
    total = 0
    for index, part in enumerate(pytree.tree_leaves(result)):
        part = torch.view_as_real(part.resolve_conj()) if part.is_complex() else part
        if part.is_floating_point():
            total = total + (part.reshape(-1) * (torch.arange(part.numel()) + index).sin().add(1.5)).sum()
    return total


def drawn(operands, size):
    return [draw([size if one == N else one for one in shape]) for shape, draw in operands]


def check(function, *operands, tolerance=1e-3):
    """Exports `function` once, and compares its gradients for all floating operands at each size."""
    torch.manual_seed(0)
    example = drawn(operands, SIZES[0])
    names = {f"x{i}": i for i, x in enumerate(example) if x.is_floating_point() or x.is_complex()}
    axes = [{axis: N for axis, size in enumerate(shape) if size == N} or None for shape, _ in operands]
    exported = popgen.export(
        lambda *xs: weighted_sum(function(*xs)),
        tuple(example),
        input_names=[f"x{i}" for i in range(len(example))],
        dynamic_shapes=(tuple(axes),),
        grad=list(names),
    )
    for size in SIZES:
        inputs = drawn(operands, size)
        sources = [inputs[i].requires_grad_() for i in names.values()]
        found = torch.autograd.grad(weighted_sum(function(*inputs)), sources, materialize_grads=True)
        wanted = dict(zip(names, found, strict=True))
        torch.testing.assert_close(exported(*inputs)[1], wanted, rtol=tolerance, atol=tolerance)


def check_operator(build, reference, *operands):
    """`build` takes a builder and the operands as values; `reference` is the same function in PyTorch."""
    torch.manual_seed(0)
    inputs = [x.requires_grad_() for x in drawn(operands, SIZES[0])]
    expected = reference(*inputs)
    seed = torch.randn_like(expected)
    ir = Builder()
    *values, given = (ir.input(f"x{i}", ir_type(x.dtype), list(x.shape)) for i, x in enumerate([*inputs, seed]))
    result = build(ir, *values)
    ir.graph.outputs = [result, *differentiate.gradients(ir, result, values, given)]
    differentiate.remove_gradient_marks(ir.program)
    passes.prepare(ir.program)
    file = io.BytesIO()
    onnx_writer.save(ir.program, file)
    feeds = {f"x{i}": x.detach().contiguous().numpy() for i, x in enumerate([*inputs, seed])}
    got = [torch.from_numpy(array) for array in onnxruntime.InferenceSession(file.getvalue()).run(None, feeds)]
    wanted = [expected, *torch.autograd.grad(expected, inputs, seed, materialize_grads=True)]
    torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-3)
