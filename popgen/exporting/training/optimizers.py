"""The update rules of PyTorch's optimizers, as nodes of a graph."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.generated import op, prelude
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value, Weight
from popgen.pytorch import hooks
from popgen.pytorch.dtypes import ir_type
from popgen.trace.model.weights import array_of

STEP = "optimizer.step"
Group = Mapping[str, Any]


def check_optimizer(optimizer: Any) -> None:
    """A subclass may have any `step`, so only the classes themselves are known."""
    if type(optimizer) not in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW):
        raise PopgenError(f"`optimizer` must be a torch.optim.SGD, Adam or AdamW, not a {type(optimizer).__name__}.")
    if hooks.has_step_hooks(optimizer):
        raise PopgenError("The optimizer has step hooks, which a graph cannot run.")


def clipped(ir: Builder, gradients: list[Value], limit: float) -> list[Value]:
    """As `torch.nn.utils.clip_grad_norm_`."""
    dtype = DType.float64 if any(one.dtype is DType.float64 for one in gradients) else DType.float32
    norms = [op.reduce_l2(ir, ir.tensor(one, dtype), list(range(len(one.shape))), False) for one in gradients]
    total = op.sqrt(ir, functools.reduce(functools.partial(op.add, ir), [op.mul(ir, norm, norm) for norm in norms]))
    factor = op.min(ir, op.div(ir, limit, op.add(ir, total, 1e-6)), 1.0)
    return [op.mul(ir, one, ir.tensor(factor, one.dtype)) for one in gradients]


class Updater:
    """Stores the optimizer's state as weights. `updated` has the next value of each that changes."""

    def __init__(self, ir: Builder, optimizer: torch.optim.Optimizer) -> None:
        self.ir, self._optimizer = ir, optimizer
        self.updated: dict[str, Value] = {}
        self._taken = max((int(state.get("step", 0)) for state in optimizer.state.values()), default=0)
        self.updated[STEP] = op.add(ir, self._store(STEP, torch.tensor(self._taken)), 1)
        groups = optimizer.param_groups
        self.rates = ["optimizer.lr"] if len(groups) == 1 else [f"optimizer.lr.{i}" for i in range(len(groups))]
        is_double = any(one.dtype == torch.float64 for group in groups for one in group["params"])
        for name, group in zip(self.rates, groups, strict=True):
            self._store(name, torch.tensor(float(group["lr"]), dtype=torch.float64 if is_double else torch.float32))

    def _store(self, name: str, tensor: torch.Tensor) -> Value:
        program = self.ir.program
        if name in (*program.weights, *program.output_names, *(value.name for value in program.graph.inputs)):
            raise PopgenError(f"The optimizer's state needs the name `{name}`, which the model uses.")
        value = Value(ir_type(tensor.dtype), list(tensor.shape), name=name)
        program.weights[name] = Weight(value, array_of(tensor), pinned=True)
        return value

    def _slot(self, name: str, parameter: torch.Tensor, slot: str) -> tuple[str, Value]:
        """One of a parameter's running averages, as far as the optimizer has come."""
        tensor = self._optimizer.state.get(parameter, {}).get(slot)
        key = f"optimizer.{slot}.{name}"
        return key, self._store(key, torch.zeros_like(parameter) if tensor is None else tensor)

    def update(
        self, name: str, parameter: torch.Tensor, index: int, value: Value, gradient: Value, is_used: Value | None
    ) -> None:
        """`index` is that of the parameter's group. With `is_used`, nothing changes in a step where that is false."""
        ir, count = self.ir, len(self.updated)
        self._update(name, parameter, index, value, gradient, is_used is not None)
        for key in list(self.updated)[count:] if is_used else ():
            before = value if key == name else ir.program.weights[key].value
            self.updated[key] = op.where(ir, is_used, self.updated[key], before)

    def _steps(self, name: str, parameter: torch.Tensor, may_skip: bool) -> Value:
        """How many steps the parameter will have had after this one. A step in which it is unused does not count."""
        taken = int(self._optimizer.state.get(parameter, {}).get("step", 0))
        if not may_skip:
            steps: Value = op.sub(self.ir, self.updated[STEP], self._taken - taken)
            return steps
        key = f"{STEP}.{name}"
        self.updated[key] = op.add(self.ir, self._store(key, torch.tensor(taken)), 1)
        return self.updated[key]

    def _update(
        self, name: str, parameter: torch.Tensor, index: int, value: Value, gradient: Value, may_skip: bool
    ) -> None:
        ir, group = self.ir, self._optimizer.param_groups[index]
        rate = ir.tensor(ir.program.weights[self.rates[index]].value, DType.float64)
        if group["maximize"]:
            gradient = op.neg(ir, gradient)
        if (decay := float(group["weight_decay"])) and group.get("decoupled_weight_decay"):
            value = op.mul(ir, value, ir.tensor(op.sub(ir, 1.0, op.mul(ir, rate, decay)), value.dtype))
        elif decay:
            gradient = op.add(ir, gradient, op.mul(ir, value, decay))
        rule = self._sgd if isinstance(self._optimizer, torch.optim.SGD) else self._adam
        self.updated[name] = op.sub(ir, value, rule(name, parameter, group, gradient, rate, may_skip))

    def _sgd(
        self, name: str, parameter: torch.Tensor, group: Group, gradient: Value, rate: Value, may_skip: bool
    ) -> Value:
        ir, momentum = self.ir, float(group["momentum"])
        if momentum:
            key, velocity = self._slot(name, parameter, "momentum_buffer")
            push = prelude.alpha(ir, gradient, 1 - float(group["dampening"]))
            if group["dampening"] and self._optimizer.state.get(parameter, {}).get("momentum_buffer") is None:
                # The first gradient is not dampened.
                push = op.where(ir, op.equal(ir, self._steps(name, parameter, may_skip), 1), gradient, push)
            velocity = self.updated[key] = op.add(ir, op.mul(ir, velocity, momentum), push)
            gradient = op.add(ir, gradient, op.mul(ir, velocity, momentum)) if group["nesterov"] else velocity
        change: Value = op.mul(ir, gradient, ir.tensor(rate, gradient.dtype))
        return change

    def _adam(
        self, name: str, parameter: torch.Tensor, group: Group, gradient: Value, rate: Value, may_skip: bool
    ) -> Value:
        ir, dtype, (first, second) = self.ir, gradient.dtype, map(float, group["betas"])

        def averaged(slot: str, beta: float, news: Value) -> Value:
            key, average = self._slot(name, parameter, slot)
            self.updated[key] = op.add(ir, op.mul(ir, average, beta), op.mul(ir, news, 1 - beta))
            return self.updated[key]

        mean, square = (
            averaged("exp_avg", first, gradient),
            averaged("exp_avg_sq", second, op.mul(ir, gradient, gradient)),
        )
        if group["amsgrad"]:
            key, peak = self._slot(name, parameter, "max_exp_avg_sq")
            square = self.updated[key] = op.max(ir, peak, square)
        steps = ir.tensor(self._steps(name, parameter, may_skip), DType.float64)
        # Both bias corrections go into scalars, which parameters with one count share.
        root = op.sqrt(ir, op.sub(ir, 1.0, op.pow(ir, second, steps)))
        size = op.div(ir, op.mul(ir, rate, root), op.sub(ir, 1.0, op.pow(ir, first, steps)))
        divisor = op.add(ir, op.sqrt(ir, square), ir.tensor(op.mul(ir, root, float(group["eps"])), dtype))
        change: Value = op.mul(ir, op.div(ir, mean, divisor), ir.tensor(size, dtype))
        return change
