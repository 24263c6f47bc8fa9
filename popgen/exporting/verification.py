"""Holds an exported graph against eager PyTorch."""

from __future__ import annotations

import threading
import warnings
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.exporting import culprit, ranges
from popgen.exporting.comparison import compare, random_values
from popgen.exporting.probing import evaluated, example_sizes, other_sizes
from popgen.exporting.rules import Rules
from popgen.exporting.running import Runner
from popgen.ir.sizes import Size
from popgen.trace.capture import Capture, Request, is_output
from popgen.trace.model import structure
from popgen.trace.model.modules import Replica


class VerificationError(PopgenError):
    """The graph and the model disagree."""


class _EagerError(PopgenError):
    """The model itself rejects the inputs."""


class Verifier:
    def __init__(self, request: Request, captured: Capture, runner: Runner, rules: Rules, opset: int) -> None:
        self._request, self._captured, self._runner = request, captured, runner
        self._rules, self._opset = rules, opset
        drawn = random_values(captured.program.graph)
        self._random = [value in drawn for value in captured.program.graph.outputs]

    def on_examples(self, conditions: list[Size], declared: ranges.Ranges) -> float:
        """Verify on the example inputs, and at the first other sizes that the model, assumptions and ranges allow."""
        request = self._request
        largest = self.on_leaves(request.leaves)
        examples = example_sizes(request)
        for sizes in other_sizes(examples):
            sizes = ranges.nearest(sizes, request.inputs, declared)
            if sizes == examples or any(evaluated(condition, sizes) == 0 for condition in conditions):
                continue
            try:
                return max(largest, self.on_leaves(self._resized(sizes)))
            except _EagerError:
                continue
        if examples:
            warnings.warn(
                "verify found no other sizes that the model accepts, so it tried the example's only.", stacklevel=4
            )
        return largest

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

    def on_leaves(self, leaves: list[Any]) -> float:
        # All threads share PyTorch's generator, so rewinding it makes any other that draws repeat its numbers.
        with torch.random.fork_rng(devices=[], enabled=any(self._random) or threading.active_count() == 1):
            want = self._eager(leaves)
            got = self._runner.run(leaves)
            names = self._captured.program.output_names
            if len(want) != len(got):
                raise VerificationError(f"The graph has {len(got)} outputs, but the model has {len(want)}.")
            largest = 0.0
            for name, ours, theirs, random in zip(names, got, want, self._random, strict=True):
                error, problem = compare(ours, theirs, values=not random)
                if problem:
                    raise VerificationError(self._report(name, problem, leaves))
                largest = max(largest, error)
        return largest

    def _report(self, output: str, problem: str, leaves: list[Any]) -> str:
        shapes = [f"{one.name}{list(getattr(leaves[one.leaf], 'shape', ()))}" for one in self._request.inputs]
        found = culprit.first_difference(self._request, leaves, self._rules, self._opset)
        return (
            f"The output `{output}` differs from eager PyTorch for the inputs {', '.join(shapes)}: {problem}.\n{found}"
        )

    def _eager(self, leaves: list[Any]) -> list[torch.Tensor]:
        """Run a copy of the model, which has its own buffers, and return what the graph should."""
        request, captured, state = self._request, self._captured, {}
        keys = [captured.keys.get(name, name) for name in captured.differentiated]
        copies: dict[int, torch.Tensor] = {}

        def own(tensor: torch.Tensor, name: str, tie: bool) -> torch.Tensor:
            if id(tensor) not in copies:
                shared = isinstance(tensor, torch.nn.Parameter) and name not in captured.updated
                copied = tensor.detach() if shared else tensor.detach().clone()
                copied = torch.nn.Parameter(copied, False) if isinstance(tensor, torch.nn.Parameter) else copied
                copies[id(tensor)] = state[name] = copied.requires_grad_(name in keys)
            return copies[id(tensor)]

        replica = Replica(own)
        model = replica.of(request.model, request.training)
        leaves = [leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        sources = dict(state)
        results: list[Any] = []
        try:
            with torch.set_grad_enabled(bool(keys)), replica.restoring():
                for leaf, name, _ in (one for one in request.inputs if one.name in keys):
                    # The model may write to its input, which autograd forbids for a leaf.
                    sources[name] = leaves[leaf].requires_grad_()
                    leaves[leaf] = sources[name].clone()
                args, kwargs = replica.arguments(request.tree, leaves)
                structure.flatten(model(*args, **kwargs), results)
                results = list(filter(is_output, results))
                results += _gradients(results[0], [sources[key] for key in keys]) if keys else []
        except Exception as error:
            raise _EagerError(f"The model fails in eager PyTorch with {type(error).__name__}: {error}") from error
        state |= replica.rebound_buffers() | {one.name: leaves[one.leaf] for one in request.inputs}
        outputs = [*results, *(state[name] for name in self._captured.updated)]
        return [torch.as_tensor(output).detach().cpu() for output in outputs]


def _gradients(loss: torch.Tensor, sources: list[torch.Tensor]) -> list[torch.Tensor]:
    if loss.requires_grad:
        loss.backward()
    return [torch.zeros_like(source) if source.grad is None else source.grad for source in sources]
