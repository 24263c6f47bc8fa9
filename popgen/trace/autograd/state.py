"""What a trace knows about the model's own use of autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from popgen.ir.graph import Value
from popgen.pytorch import hooks

if TYPE_CHECKING:
    from popgen.trace.autograd.history import History


class Needs:
    """What earlier traces have shown. Most models use no autograd, so the first trace prepares for none."""

    def __init__(self) -> None:
        self.history = False
        # The model differentiates outside any `enable_grad` block, so it counts on its caller's grad mode being on.
        self.grad_mode = False
        # How many times in a row the `backward` of a custom function can be differentiated through.
        self.order = 1
        # The calls of `vmap`, as (file, line), that become loops. PyTorch's batching rules serve the others.
        self.loops: set[tuple[str, int]] = set()


class Accumulator:
    """A tensor that `backward` gives a `.grad`. It `persists` if earlier calls of the model have added to that."""

    def __init__(self, tensor: Any, scope: Any, persists: bool = False, grad: Any = None) -> None:
        self.tensor, self.scope, self.persists, self.grad = tensor, scope, persists, grad
        self.is_unknown = False
        self.before_freezing: tuple[Value, Value] | None = None  # The value before and after `requires_grad_(False)`.


class Autograd:
    """`is_outer` says that the export itself differentiates the model's result."""

    def __init__(self, needs: Needs, history: History | None = None, is_outer: bool = False) -> None:
        self.needs, self.history, self.is_outer = needs, history, is_outer
        self.has_enabled_grad = False
        self.has_custom_functions = False
        self.backward_depth = 0
        self.backward_journals: list[Any] = []  # What each custom `backward` so far could reach.
        self.accumulators: dict[int, Accumulator] = {}
        self.hooked: set[Value] = set()
        self.declared: set[Value] = set()
        self.exchanged: dict[Any, Any] = {}  # The scope in which `requires_grad` of each place last changed.
        self.doubted: dict[Value, Any] = {}  # The same for the value that it had, if it is older than that scope.
        self.detached: dict[Any, int] = {}  # The places that a subgraph has detached, with their changes before that.
        self.stopped: set[Any] = set()  # The places of results under `no_grad`.
        self.cut_views: list[tuple[Any, int]] = []  # The memory of each view in `History.cut`, and its writes then.
        self.primals: list[Value] = []  # Those of the calls of `jvp` that are running.
        self.batched: list[tuple[str, int]] = []  # The calls of `vmap` that are running on PyTorch's batching rules.

    def declare(self, value: Value, stand_in: Callable[[], Any], real: torch.Tensor | None = None) -> None:
        """An input, or the weight `real`, requires a gradient from the start. Only a history needs its stand-in."""
        self.declared.add(value)
        if self.history:
            tensor = stand_in()
            self.history.leaves.add(self.history.record(value, []))
            known = real.grad if real is not None and real.is_leaf else None
            self.accumulators[id(tensor)] = Accumulator(tensor, tensor.place.scope, real is not None, known)
            if real is not None and (hooks.has_gradient_hooks(real) or hooks.has_accumulation_hooks(real)):
                self.hooked.add(value)
