"""Chooses the inputs on which a graph is verified, and compares each output."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.exporting import ranges
from popgen.exporting.exported import Exported
from popgen.exporting.probing import example_sizes, other_sizes, wider_sizes
from popgen.exporting.running import FailedAssumption, Runner
from popgen.exporting.verifying import culprit, eager, factorisations
from popgen.exporting.verifying.comparison import random_values
from popgen.exporting.verifying.distances import Distance, distance
from popgen.exporting.verifying.eager import EagerError
from popgen.exporting.verifying.precision import Judge
from popgen.ir.sizes import evaluated
from popgen.trace.model import structure
from popgen.trace.request import Ranges


class VerificationError(PopgenError):
    """The graph and the model disagree."""

    def __str__(self) -> str:
        return f"{super().__str__()}\nSee docs/tasks/fix-an-export.md#verification-fails"


class Verifier:
    def __init__(self, exported: Exported, runner: Runner) -> None:
        self._exported, self._runner = exported, runner
        self._request, self._captured = exported.request, exported.captured
        drawn = random_values(exported.program)
        self._random = [value in drawn for value in exported.program.graph.outputs]

    def verify(self, args: tuple[Any, ...] | None, kwargs: Mapping[str, Any] | None, declared: Ranges) -> float:
        """The largest difference."""
        is_given = args is not None or kwargs is not None
        return self._on_leaves(*self._call_of(args, kwargs)) if is_given else self._on_examples(declared)

    def _call_of(
        self, args: tuple[Any, ...] | None, kwargs: Mapping[str, Any] | None
    ) -> tuple[structure.Tree, list[Any]]:
        """The structure and the leaves of the arguments; with none, those of the example."""
        if args is None and kwargs is None:
            return self._request.tree, self._request.leaves
        call = tuple(args or ()), dict(kwargs or {})
        return self._runner.in_example_order(*call), self._runner.leaves(*call)

    def _on_examples(self, declared: Ranges) -> float:
        """Verify on the example inputs, at other sizes, at sizes of 1, and on each side of each branch on a size."""
        request, examples = self._request, example_sizes(self._request)
        largest = self._on_leaves(request.tree, request.leaves)
        seen, has_other = set(self._traits(examples)), False
        for sizes in (*other_sizes(examples), *wider_sizes(examples, self._exported.tests)):
            sizes = ranges.nearest(sizes, request.inputs, declared)
            is_assumed_away = any(evaluated(condition, sizes) == 0 for condition in self._exported.conditions)
            if sizes == examples or is_assumed_away or (has_other and seen.issuperset(self._traits(sizes))):
                continue
            try:
                largest = max(largest, self._on_leaves(request.tree, self._resized(sizes)))
            except (EagerError, FailedAssumption):
                continue
            seen, has_other = seen.union(self._traits(sizes)), True
        if examples and not has_other:
            warnings.warn(
                "verify found no other sizes that the model accepts, so it tried the example's only.", stacklevel=1
            )
        return largest

    def _traits(self, sizes: dict[str, int]) -> list[Any]:
        """What sets some sizes apart: the side that each branch takes, and the sizes that are 1."""
        sides = [(index, evaluated(test, sizes)) for index, test in enumerate(self._exported.tests)]
        return [*sides, *(name for name, size in sizes.items() if size == 1)]

    def _resized(self, sizes: dict[str, int]) -> list[Any]:
        """Inputs that repeat the examples, so that token ids and masks stay valid."""
        leaves = list(self._request.leaves)
        for leaf, _, axes in self._request.inputs:
            tensor = leaves[leaf]
            for index, axis in axes.items() if isinstance(tensor, torch.Tensor) else ():
                old, new = tensor.shape[index], max(0, axis.scale * sizes[axis.name] + axis.offset)
                if old:
                    tensor = tensor.index_select(index, torch.arange(new, device=tensor.device) % old)
                else:
                    tensor = tensor.new_zeros([new if i == index else size for i, size in enumerate(tensor.shape)])
            leaves[leaf] = tensor
        return leaves

    def _on_leaves(self, tree: structure.Tree, leaves: list[Any]) -> float:
        # All threads share PyTorch's generator, so rewinding it makes any other that draws repeat its numbers.
        with torch.random.fork_rng(devices=[], enabled=any(self._random) or threading.active_count() == 1):
            want = eager.outputs(self._request, self._captured, tree, leaves)
            got = self._runner.run(leaves)
            names = self._captured.program.output_names
            if len(want) != len(got):
                raise VerificationError(f"The graph has {len(got)} outputs, but the model has {len(want)}.")
            again = partial(eager.outputs, self._request, self._captured, tree, leaves)
            largest, judge = 0.0, Judge(again, self._exported.nudge)
            for index, (name, random) in enumerate(zip(names, self._random, strict=True)):
                error, problem = judge.compare(index, got[index], want[index], values=not random)
                if problem:
                    raise VerificationError(self._report(name, problem, tree, leaves))
                largest = max(largest, error)
        return largest

    def distances(self, args: tuple[Any, ...] | None, kwargs: Mapping[str, Any] | None) -> list[Distance]:
        """How far each output is from the model's, where they are not meant to agree."""
        tree, leaves = self._call_of(args, kwargs)
        with torch.random.fork_rng(devices=[], enabled=any(self._random)):
            want = eager.outputs(self._request, self._captured, tree, leaves)
        outputs = zip(self._captured.program.output_names, self._runner.run(leaves), want, self._random, strict=True)
        return [distance(name, ours, theirs) for name, ours, theirs, random in outputs if not random]

    def _report(self, output: str, problem: str, tree: structure.Tree, leaves: list[Any]) -> str:
        shapes = [f"{one.name}{list(getattr(leaves[one.leaf], 'shape', ()))}" for one in self._request.inputs]
        program = self._captured.program
        index = program.output_names.index(output)
        found = factorisations.explanation(
            program, lambda: eager.outputs(self._request, self._captured, tree, leaves)[index]
        ) or culprit.first_difference(self._exported, leaves)
        return (
            f"The output `{output}` differs from eager PyTorch for the inputs {', '.join(shapes)}: {problem}.\n{found}"
        )
