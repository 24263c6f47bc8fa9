"""Holds what the tracer believes about strides and shared memory against eager PyTorch, on its operator database.

It takes some minutes: python -m tests.trace.memory_sweep [PATTERN]
"""

import contextlib
import itertools
import re
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import popgen
from popgen.trace.views import layouts

ARRANGEMENTS = {
    "by rows": lambda x: x.clone(memory_format=torch.contiguous_format),
    "by columns": lambda x: (
        x.movedim(0, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 0) if x.dim() else x.clone()
    ),
    "channels last": lambda x: x.clone(memory_format=torch.channels_last if x.dim() == 4 else torch.contiguous_format),
}


def tensors(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def believes_shared(tensor, inputs):
    place = tensor.place
    while not any(place is one.place for one in inputs):
        shared = bool(place.parent) and layouts.shares_memory(tensor.tracer, place)
        if not shared:
            return shared
        place = place.parent
    return True


def faults(function, arguments):
    """What the tracer has wrong about the results of one call."""
    found = []
    want = tensors(function(*arguments))
    storages = {x.untyped_storage().data_ptr() for x in tensors(arguments)}

    def model(*traced):
        for ours, theirs in zip(tensors(function(*traced)), want, strict=True):
            if not theirs.numel() or not hasattr(ours, "place") or ours.tracer.unsupported.calls:
                continue
            layout = layouts.layout(ours.tracer, ours.place)
            axes = [axis for axis, size in enumerate(theirs.shape) if size > 1]
            if layout and any(layout.strides[axis] != theirs.stride(axis) for axis in axes):
                found.append(f"strides {layout.strides}, not {list(theirs.stride())}")
            shared = theirs.untyped_storage().data_ptr() in storages
            if believes_shared(ours, tensors(traced)) not in (None, shared):
                found.append(f"it {'shares' if shared else 'does not share'} memory with an input")
        raise StopIteration

    with contextlib.suppress(popgen.PopgenError):
        popgen.export(model, arguments)
    return found


def sweep(pattern, count=8):
    for op in (op for op in op_db if re.search(pattern, op.full_name) and torch.float32 in op.supported_dtypes("cpu")):
        samples = list(itertools.islice(op.sample_inputs("cpu", torch.float32), 200))
        for sample, arrangement in itertools.product(samples[:: len(samples) // count + 1], ARRANGEMENTS):
            try:
                given = (sample.input, sample.args, sample.kwargs)
                arguments = pytree.tree_map_only(torch.Tensor, ARRANGEMENTS[arrangement], given)
                found = faults(lambda first, args, kwargs, op=op: op.op(first, *args, **kwargs), arguments)
            except Exception:  # Eager PyTorch rejects this arrangement.
                continue
            if found:
                yield f"{op.full_name}, {arrangement}, {[list(x.shape) for x in tensors(arguments)]}: {found[0]}"
                break


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wrong = list(sweep(sys.argv[1] if len(sys.argv) > 1 else ""))
    print(*wrong, f"{len(wrong)} operators are wrong", sep="\n")
    sys.exit(int(bool(wrong)))
