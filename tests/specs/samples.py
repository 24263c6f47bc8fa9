"""Turns the samples of PyTorch's operator database into cases."""

import contextlib
import dataclasses
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils import _pytree as pytree

from tests.specs.comparison import TOLERANCE, Case

# These are not functions of dense CPU tensors that NumPy can hold.
OUT_OF_SCOPE = re.compile(r"sparse|jiterator|triton|_scaled_mm|^resize_|^chalf|^bfloat16")
RANDOM = re.compile(
    r"empty|^(rand|normal|uniform|cauchy|exponential|geometric|log_normal|bernoulli|multinomial)"
    r"|dropout(2d|3d)?$|with_train$|rrelu|fractional_max_pool|_lowrank"
)
# PyTorch may give the index of any of several equals. test_sorting.py holds these indices to their meaning.
OPEN_INDICES = {"topk", "kthvalue", "median", "nanmedian", "mode"}
FACTORISES = re.compile(r"linalg|^svd$|^lu|^qr|cholesky|inverse|solve|logdet|matrix_exp")

# The position of the values. The vectors beside them are not unique; test_factors.py holds those to their meaning.
OPEN_VECTORS = {"svd": 1, "linalg.svd": 1, "linalg.eigh": 0}

OPERATORS = [op for op in op_db if not OUT_OF_SCOPE.search(op.full_name)]


def _samples(op: OpInfo, dtype: torch.dtype) -> list[SampleInput]:
    """`op.sample_inputs` gives the same, but first reads the source of the whole stack, which takes 100 ms."""
    return list(op.sample_inputs_func(op, "cpu", dtype, False))


def _form(sample: SampleInput) -> str:
    """What selects an overload or a branch of a spec: the kinds of the arguments, and their flags and modes."""

    def kind(leaf: Any) -> Any:
        if isinstance(leaf, list | tuple):
            return [kind(item) for item in leaf[:1]]
        return leaf if isinstance(leaf, bool | str) else type(leaf).__name__

    return str([*map(kind, (sample.input, *sample.args)), {key: kind(x) for key, x in sample.kwargs.items()}])


def _varied(samples: list[SampleInput], seed: int) -> Iterator[SampleInput]:
    """All samples, shuffled so that one of each form comes before the second of any."""
    random.Random(seed).shuffle(samples)
    forms = defaultdict(list)
    for sample in samples:
        forms[_form(sample)].append(sample)
    return (sample for layer in itertools.zip_longest(*forms.values()) for sample in layer if sample is not None)


def _compared_outputs(op: OpInfo, sample: SampleInput) -> int | None:
    drops = sample.kwargs.get("dropout_p") or ("multi_head_attention" in op.name and sample.args[9])
    if drops or (RANDOM.search(op.full_name) and sample.kwargs.get("training") is not False):
        return 0
    return 1 if op.name in OPEN_INDICES or op.name in OPEN_VECTORS else None


def _as_case(op: OpInfo, sample: SampleInput) -> Case:
    """Every tensor of the sample is an input of the graph."""
    leaves, tree = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    slots = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(*inputs: torch.Tensor) -> Any:
        given = dict(zip(slots, inputs, strict=True))
        first, args, kwargs = pytree.tree_unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)], tree)
        result = op.op(first, *args, **kwargs)
        return (result[OPEN_VECTORS[op.name]], result) if op.name in OPEN_VECTORS else result

    inputs = [leaves[i].detach().resolve_conj().contiguous().clone() for i in slots]
    return Case(call, inputs, values=_compared_outputs(op, sample))


def _eager(case: Case, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """No outputs where PyTorch rejects the inputs."""
    with contextlib.suppress(Exception):
        return case.eager(inputs)
    return []


def _stretched(x: torch.Tensor, old: int, new: int) -> torch.Tensor:
    """`x` repeated along each axis of size `old`, with noise that keeps the copies from being ties."""
    for axis, size in enumerate(x.shape):
        if size == old:
            x = x.index_select(axis, torch.arange(new) % old)
    return x * torch.empty_like(x).uniform_(0.9, 1) if x.is_floating_point() else x


def _well_conditioned(case: Case, inputs: list[torch.Tensor]) -> bool:
    precise = _eager(case, [x.double() if x.is_floating_point() else x for x in inputs])
    pairs = zip(case.eager(inputs), precise, strict=False)
    return bool(precise) and all(a.shape == b.shape and a.allclose(b.to(a.dtype), 2e-5, 2e-5) for a, b in pairs)


def _with_dynamic_size(op: OpInfo, case: Case) -> Case | None:
    """The case with one size dynamic, if PyTorch accepts the inputs at another."""
    ranks = [x.dim() for x in case.eager(case.inputs)]
    if op.name == "linalg.tensorsolve":  # Its stretched matrix is nearly singular, so the processor decides if it fits.
        return None
    for size in dict.fromkeys(n for x in case.inputs for n in x.shape if n > 1):
        others = [[_stretched(x, size, new) for x in case.inputs] for new in (2 * size, 2 * size - 1)]
        others = [inputs for inputs in others if [x.dim() for x in _eager(case, inputs)] == ranks]
        others = [inputs for inputs in others if not FACTORISES.search(op.name) or _well_conditioned(case, inputs)]
        if others:
            dynamic = [{axis: "n" for axis, n in enumerate(x.shape) if n == size} or None for x in case.inputs]
            return dataclasses.replace(case, others=others, dynamic=dynamic)
    return None


def mixed_cases(op: OpInfo) -> Iterator[Case]:
    """Cases with one float32 input made float64, for each pattern of 0-d inputs that the samples have."""
    patterns = {tuple(x.dim() > 0 for x in case.inputs): case for case in cases(op, torch.float32, 8)}
    for case in patterns.values():
        floats = [i for i, x in enumerate(case.inputs) if x.dtype == torch.float32]
        for position in floats[:4] if len(floats) > 1 else ():
            inputs = [x.double() if i == position else x for i, x in enumerate(case.inputs)]
            if _eager(case, inputs):
                yield dataclasses.replace(case, inputs=inputs, tolerance=TOLERANCE[torch.float32])


def cases(op: OpInfo, dtype: torch.dtype, count: int, dynamic: bool = False, seed: int = 0) -> list[Case]:
    """Up to `count` cases of `op`, as unlike each other as its samples allow."""
    if dtype not in op.supported_dtypes("cpu"):
        return []
    torch.default_generator.manual_seed(seed)
    found = []
    for sample in _varied(_samples(op, dtype), seed):
        case: Case | None = _as_case(op, sample)
        outputs = _eager(case, case.inputs)
        if not outputs or any(x.dtype == torch.bfloat16 for x in outputs):
            continue
        if case := _with_dynamic_size(op, case) if dynamic else case:
            found.append(case)
        if len(found) == count:
            break
    return found
