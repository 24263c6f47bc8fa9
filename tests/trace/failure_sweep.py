"""Holds what the tracer believes about the errors of operators against PyTorch, on other sizes and wild values.

Nothing is exported: the rules run on real tensors. `python -m tests.trace.failure_sweep PATTERN` tries some operators.
"""

import collections
import contextlib
import itertools
import random
import re
import sys
import warnings
from types import SimpleNamespace

import torch
from torch import nn
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from popgen.pytorch.operators import aten, operator
from popgen.trace.dispatch import conditions, probing

TRACER = SimpleNamespace(
    flow=SimpleNamespace(is_caught=lambda *errors: False), apply=lambda name, *args: aten(name).overload(*args)
)
SIZES = (0, 0, 1, 1, 2, 3, 4, 5, 6, 9, 17)
COUNTS = {"k", "size", "step", "steps", "n", "num_classes", "num_samples", "chunks", "window_length"}
ATTRIBUTES = {"stride", "padding", "dilation", "groups", "output_padding", "kernel_size"}  # No spec takes dynamic ones.


def further_calls():
    """Those that the database lacks."""
    x, image = torch.randn(5, 2, 3), torch.randn(2, 3, 4, 5)
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        kind(3, 4)(x), kind(3, 4, 2, batch_first=True, bidirectional=True)(x)
    for kind in (nn.LSTMCell, nn.GRUCell, nn.RNNCell):
        kind(3, 4)(x[0])
    nn.utils.rnn.pad_sequence([x, x[:2]]), nn.utils.rnn.pack_padded_sequence(x, [4, 2])
    nn.functional.fold(torch.randn(2, 12, 12), (4, 5), 2), nn.functional.affine_grid(x[:2], (2, 3, 4, 5), False)
    for mode in ("nearest", "nearest-exact", "bicubic"):
        nn.functional.interpolate(image, (3, 7), mode=mode, antialias=mode == "bicubic")
    torch.hann_window(4), torch.hamming_window(4), torch.kaiser_window(4), torch.randperm(4), torch.fft.rfftfreq(4)
    torch._weight_norm(x, torch.randn(5, 1, 1)), x.unique(dim=0), x[0].clone().fill_diagonal_(1)
    torch.convolution(image, torch.randn(2, 3, 3, 3), None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)
    y = x.clone()
    y[x > 0], y[:, torch.tensor([True, False])], y[[0, 1], :, [1]] = x[x > 0], x[:, :1], x[:2, :, 0]
    x[x[:, 0, 0] > 9, torch.tensor([0])], x[:, [0, 1], [[1], [2]]], y.copy_(x[0]), x.long() ** 2


def calls(pattern, count):
    """Up to `count` calls of each overload for each entry of the database, as the tracer would get them."""
    found = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            called = operator(function)
            bound = pytree.tree_map_only(torch.Tensor, torch.clone, called.bind(args, kwargs))
            result = function(*args, **(kwargs or {}))
            found.append((called, bound))
            return result

    def recorded(function, *args, **kwargs):
        with contextlib.suppress(Exception), Recorder():
            function(*args, **kwargs)

    for op in (op for op in op_db if re.search(pattern, op.full_name)):
        for dtype in {torch.float32, torch.int64} & op.supported_dtypes("cpu"):
            samples = list(itertools.islice(op.sample_inputs("cpu", dtype), 100))
            samples = random.sample(samples, min(count if dtype.is_floating_point else 2, len(samples)))
            with torch.inference_mode():
                for sample in samples:
                    recorded(op, sample.input, *sample.args, **sample.kwargs)
                for sample, variant in itertools.product(samples[:2], [*op.aliases, op.inplace_variant]):
                    recorded(variant, sample.input, *sample.args, **sample.kwargs)
    with torch.inference_mode(), Recorder():
        further_calls()
    counts = collections.Counter()
    for called, bound in random.sample(found, len(found)):
        counts[called] += 1
        is_dense = all(x.layout is torch.strided for x in pytree.tree_leaves(bound) if isinstance(x, torch.Tensor))
        if is_dense and counts[called] <= 2 * count and re.search(pattern, called.family):
            yield called, bound


def described(called, bound):
    """A call in which a few sizes are unknown, and their values. Equal sizes are one unknown, or each is its own."""
    start, share = [], random.choice((0.3, 0.6, 1))
    are_tied, fates = random.random() < 0.5, {}

    def size(n):
        if not are_tied or n not in fates:
            is_unknown = n >= 0 and len(start) < 4 and random.random() < share
            fates[n] = probing.Unknown(len(start)) if is_unknown else n
            start.extend([n] * is_unknown)
        return fates[n]

    def one(argument, is_size, is_fixed):
        if isinstance(argument, torch.Tensor):
            return probing.Blank(argument.dtype, tuple(n if is_fixed else size(n) for n in argument.shape))
        if isinstance(argument, list | tuple):
            return tuple(one(item, is_size, is_fixed) for item in argument)
        return size(argument) if is_size and not is_fixed and type(argument) is int else argument

    schema, fixed = called.schema.arguments, conditions.fixed_arguments(called)
    are_sizes = [("SymInt" in str(x.real_type) or x.name in COUNTS) and x.name not in ATTRIBUTES for x in schema]
    return tuple(map(one, bound, are_sizes, (i in fixed for i in range(len(bound))))), tuple(start)


def filled(argument, sizes, is_wild):
    if type(argument) is probing.Unknown:
        return sizes[argument.number]
    if type(argument) is not probing.Blank:
        return [filled(item, sizes, is_wild) for item in argument] if type(argument) is tuple else argument
    shape, choices = filled(argument.shape, sizes, False), [0, 0, 1]
    if argument.dtype.is_floating_point:
        choices = [0.25, 0.5, 0.7, 0.9]
    if is_wild and random.random() < 0.5:
        choices += [random.choice((0, -1, 2, 3, -40, 40, *(torch.nan, torch.inf) * argument.dtype.is_floating_point))]
    return torch.tensor(choices)[torch.randint(len(choices), shape)].to(argument.dtype, copy=True)


def sizes_to_try(called, arguments, start):
    if conditions.family_of(called) not in probing.PROBED:
        return [start, *([random.choice((n, random.choice(SIZES))) for n in start] for _ in range(12))]
    found, ranges = [], probing.room(called, arguments, start).ranges
    for _ in range(8 if ranges is not None else 0):
        chosen = [(one, one.low + (0 if one.fixed else random.choice(SIZES))) for one in ranges]
        found.append([size for _, size in sorted((n, size) for one, size in chosen for n in one.unknowns)])
    return found


def fault(called, bound):
    """How the tracer's belief about a call differs from what PyTorch does."""
    rule = conditions.rule_for(called)
    believed = next((kind for holds, kind in (rule(TRACER, called, bound) if rule else ()) if not holds), None)
    if believed is conditions.UNSAFE:
        return None
    try:
        args, kwargs = called.unbind(bound)
        called.overload(*args, **kwargs)
    except Exception as error:
        return None if type(error) is believed else f"raises {error!r:.140}, and not {believed}"
    return believed and f"does not raise {believed}"


def first_fault(called, bound):
    is_known = conditions.rule_for(called) or conditions.family_of(called) in probing.PROBED
    is_small = all(x.numel() < 2000 for x in pytree.tree_leaves(bound) if isinstance(x, torch.Tensor))
    is_addressing = called.family.startswith("as_strided")  # It needs the memory around the sample.
    for _ in range(3 if is_known and is_small and not is_addressing else 0):
        arguments, start = described(called, bound)
        for sizes, is_wild in itertools.product(sizes_to_try(called, arguments, start), (False, True)):
            given = filled(arguments, sizes, is_wild)
            if found := fault(called, given):
                return f"{called.name}{pytree.tree_map_only(torch.Tensor, lambda x: tuple(x.shape), given)} {found}"
    return None


def sweep(pattern="", count=8, seed=0):
    random.seed(seed), torch.manual_seed(seed)
    return sorted(filter(None, itertools.starmap(first_fault, calls(pattern, count))))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wrong = sweep(*sys.argv[1:2], *map(int, sys.argv[2:]))
    print(*wrong, f"{len(wrong)} calls are wrong", sep="\n")
    sys.exit(int(bool(wrong)))
