"""Runs the user's own model on the user's own arguments in eager PyTorch, and leaves both as they were."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.pytorch import hooks, torchscript
from popgen.trace.model import structure
from popgen.trace.model.journal import Journal, generators
from popgen.trace.model.watcher import Watcher
from popgen.trace.request import Capture, Request, is_output


class EagerError(PopgenError):
    """The model itself rejects the inputs."""


class _Undo:
    """Saves each tensor when it is first reached. A parameter is too large for that, unless it is known to change."""

    def __init__(self, changing: set[int]) -> None:
        self._changing = changing
        self._saved: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None, bool]] = []
        self.modules: list[torch.nn.Module] = []
        self.buffers: list[tuple[dict[str, Any], str, Any]] = []
        self._grads: list[tuple[torch.Tensor, torch.Tensor | None]] = []
        self._writes: dict[int, int] = {}
        self.scripts: dict[Any, dict[str, Any]] = {}
        self.journal = Journal(self._found)

    def _found(self, value: Any) -> None:
        if isinstance(value, torch.nn.Module):
            self.modules.append(value)
            table = hooks.buffers_of(value)
            self.buffers += [(table, name, tensor) for name, tensor in table.items()]
        elif isinstance(value, torchscript.Module):
            if value not in self.scripts:
                self.scripts[value] = torchscript.attributes(value)
                self.journal.watch(*self.scripts[value].values())
        elif held := hooks.wrapped_by(value):
            self.journal.watch(*held.values())
        elif value.layout == torch.strided and not value.is_meta and not torch.nn.parameter.is_lazy(value):
            may_change = id(value) in self._changing or not isinstance(value, torch.nn.Parameter)
            self._saved.append((value, value.data, value.detach().clone() if may_change else None, value.requires_grad))
            self._writes[id(value)] = hooks.write_count(value)
            if value.is_leaf:
                self._grads.append((value, value.grad))
                self.journal.watch(value.grad)

    def written(self) -> set[int]:
        """The `id` of each tensor whose elements have changed. This does not rely on what the tracer has found."""

        def is_written(tensor: torch.Tensor, memory: torch.Tensor, elements: torch.Tensor | None, _: bool) -> bool:
            if elements is None:
                return hooks.write_count(tensor) != self._writes[id(tensor)]
            return not _has_same_bits(memory, elements)

        return {id(saved[0]) for saved in self._saved if is_written(*saved)}

    def undo(self) -> None:
        self.journal.restore(self.journal.own_changes(torch.Tensor, among=self.journal.changes()))
        for module, attributes in self.scripts.items():
            for name, value in attributes.items():
                if not isinstance(value, torchscript.Object):
                    module.setattr(name, value)
        for tensor, grad in self._grads:
            if tensor.grad is not grad:
                tensor.grad = grad
        for tensor, memory, elements, requires_grad in self._saved:
            if (tensor.data_ptr(), tensor.shape, tensor.stride()) != (memory.data_ptr(), memory.shape, memory.stride()):
                tensor.data = memory
            with torch.inference_mode(memory.is_inference()):
                if elements is not None and not _has_same_bits(memory, elements):
                    memory.copy_(elements)
            if tensor.requires_grad != requires_grad and tensor.is_leaf:
                tensor.requires_grad_(requires_grad)


def _has_same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    a, b = (x.resolve_conj().resolve_neg().flatten().clone(memory_format=torch.contiguous_format) for x in (a, b))
    return a.is_quantized or torch.equal(a.view(torch.uint8), b.view(torch.uint8))


@contextmanager
def _undoing(request: Request, captured: Capture, tree: structure.Tree, leaves: list[Any]) -> Iterator[_Undo]:
    undo, watcher = _Undo({id(captured.state[name]) for name in captured.updated if name in captured.state}), Watcher()
    undo.journal.watch(request.model)
    modules = list(undo.modules)
    undo.journal.watch(tree.form, leaves, *generators())
    try:
        for module in modules if request.training is not None else ():
            vars(module)["training"] = request.training
        for script, attributes in undo.scripts.items() if request.training is not None else ():
            if "training" in attributes:
                script.setattr("training", request.training)
        with watcher.journaling(undo.journal), watcher.watching():
            yield undo
    finally:
        undo.undo()


def outputs(request: Request, captured: Capture, tree: structure.Tree, leaves: list[Any]) -> list[torch.Tensor]:
    """What the graph should give, where the arguments `tree` hold `leaves` in the order of the example's."""
    leaves, keys = list(leaves), [captured.keys.get(name, name) for name in captured.differentiated]
    grad_mode = bool(keys) or captured.autograd.grad_mode
    with _undoing(request, captured, tree, leaves) as undo, torch.set_grad_enabled(grad_mode):
        sources = {key: captured.state[key].requires_grad_() for key in keys if key in captured.state}
        for leaf, name, _ in (one for one in request.inputs if one.name in keys):
            # The model may write to its input, which autograd forbids for a leaf.
            sources[name] = leaves[leaf].detach().clone().requires_grad_()
            leaves[leaf] = sources[name].clone()
        args, kwargs = tree.fill(iter(leaves), {})
        results: list[Any] = []
        try:
            structure.flatten(request.model(*args, **kwargs), results)
            results = list(filter(is_output, results))
            results += _gradients(results[0], [sources[key] for key in keys]) if keys else []
        except Exception as error:
            raise EagerError(f"The model fails in eager PyTorch with {type(error).__name__}: {error}") from error
        rebound = {id(old): dict(table.items()).get(name) for table, name, old in undo.buffers}
        state = {name: rebound.get(id(captured.state[key])) for name, key in captured.keys.items()}
        state = {name: captured.state[captured.keys[name]] if x is None else x for name, x in state.items()}
        state |= {one.name: leaves[one.leaf] for one in request.inputs}
        written = undo.written() - {id(state[name]) for name in captured.updated}
        if missed := [name for name, tensor in state.items() if id(tensor) in written]:
            raise PopgenError(f"The model writes to `{missed[0]}` in eager PyTorch, and the graph does not.")
        return [torch.as_tensor(x).detach().cpu().clone() for x in (*results, *map(state.get, captured.updated))]


def _gradients(loss: torch.Tensor, sources: list[torch.Tensor]) -> list[torch.Tensor]:
    if not loss.requires_grad:
        return [torch.zeros_like(source) for source in sources]
    return list(torch.autograd.grad(loss, sources, materialize_grads=True))
