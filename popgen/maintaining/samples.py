"""Finds example calls of an operator, for the maintainers' commands."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from popgen.maintaining import arguments, screening
from popgen.pytorch import operators, private
from popgen.pytorch.private import pytree
from popgen.pytorch.schemas import Argument, Schema

_STARTS = 8  # How many samples of an overload have their arguments varied.
_PER_ARGUMENT = 6
_MIXED = 8  # How many samples have several arguments changed.


class Sample(NamedTuple):
    """A call, whose `tensors` can be replaced."""

    overload: Any
    leaves: list[Any]
    tree: Any

    @property
    def tensors(self) -> tuple[torch.Tensor, ...]:
        return tuple(leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor))

    def __call__(self, *tensors: torch.Tensor) -> Any:
        given = iter(tensors)
        args, kwargs = self.tree.unflatten([next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves])
        return self.overload(*args, **kwargs)

    @property
    def name(self) -> str:
        return operators.operator(self.overload).name

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that are given, by their names."""
        args, kwargs = self.tree.unflatten(self.leaves)
        return dict(zip(operators.operator(self.overload).names, args, strict=False)) | dict(kwargs)

    def eager(self) -> Any:
        """PyTorch's result. The sample stays as it is."""
        return self(*(tensor.clone() for tensor in self.tensors))

    def __str__(self) -> str:
        args, kwargs = self.tree.unflatten(self.leaves)
        return f"{self.overload}({', '.join([*map(repr, args), *(f'{k}={v!r}' for k, v in kwargs.items())])})"


def _sample(overload: Any, args: Any, kwargs: Any) -> Sample:
    leaves, tree = pytree.tree_flatten((args, kwargs or {}))
    copies = [x.detach().resolve_conj().contiguous().clone() if isinstance(x, torch.Tensor) else x for x in leaves]
    return Sample(overload, copies, tree)


class _Recorder(private.TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, operator: str) -> None:
        super().__init__()
        self.operator = operator
        self.calls: list[Sample] = []

    def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_wanted = operators.operator(overload).schema.name == self.operator
        sample = _sample(overload, args, kwargs) if is_wanted else None
        result = overload(*args, **(kwargs or {}))
        if sample and all(tensor.layout == torch.strided for tensor in sample.tensors):
            self.calls.append(sample)
        return result


def _recorded(operator: str, dtype: torch.dtype) -> list[Sample]:
    """The calls that the entries of PyTorch's operator database with a like name make."""
    op_db = private.operator_database()

    def plain(name: str) -> str:
        return name.rpartition("::")[2].removeprefix("nn.functional.").replace(".", "_").strip("_")

    wanted, recorder = plain(operator), _Recorder(operator)
    entries = [one for one in op_db if wanted in (plain(one.name), one.aten_name)]
    for entry in entries or [
        one for one in op_db if wanted in plain(one.name) or f"_{plain(one.name)}_" in f"_{wanted}_"
    ]:
        for given in entry.sample_inputs("cpu", dtype) if dtype in entry.supported_dtypes("cpu") else ():
            # A composite operator shows whole in inference mode, and its parts show outside it.
            for whole in (True, False):
                count = len(recorder.calls)
                with contextlib.suppress(Exception), torch.inference_mode(whole), recorder:
                    entry.op(given.input, *given.args, **given.kwargs)
                if len(recorder.calls) > count:
                    break
    return recorder.calls


def _size(sample: Sample) -> tuple[int, int]:
    return sum(tensor.numel() for tensor in sample.tensors), len(sample.leaves)


def _is_unset(argument: Argument, call: arguments.Call) -> bool:
    value = call.get(argument.name, argument.default)
    return value is None or (argument.has_default and repr(value) == repr(argument.default))


class _Drawer:
    """Draws calls of one overload from its schema."""

    def __init__(self, schema: Schema, dtype: torch.dtype, hints: Sequence[Any]) -> None:
        namespace, _, name = schema.name.partition("::")
        packet, overload = name.split(".")
        self._overload = getattr(getattr(getattr(torch.ops, namespace), packet), overload)
        self._schema, self._dtype, self._hints, self._rng = schema, dtype, hints, random.Random(0)

    def _accepted(self, groups: Sequence[Sequence[arguments.Call]]) -> list[list[Sample]]:
        samples = [[_sample(self._overload, (), call) for call in group] for group in groups]
        answers = iter(screening.accepted([sample.eager for group in samples for sample in group]))
        return [[sample for sample in group if next(answers)] for group in samples]

    def invented(self) -> list[Sample]:
        groups = list(arguments.first_calls(self._schema, self._dtype, self._hints, self._rng))
        return [sample for group in self._accepted(groups) for sample in group[:2]]

    def _changes(self, sample: Sample) -> list[tuple[str, Any]]:
        call = sample.arguments
        return [
            (one.name, value)
            for one in self._schema.arguments
            for value in arguments.alternatives(one, call, self._dtype, self._hints)
        ]

    def varied(self, samples: list[Sample]) -> list[Sample]:
        """`samples` with each argument changed in turn, and then with several."""
        plain = [one for one in samples if all(x.numel() and x.dim() for x in one.tensors)] or samples
        # Those that differ in ranks, or in the arguments that they give, allow different changes.
        kinds = {
            str([getattr(x, "ndim", x is None) for x in one.leaves]): one for one in sorted(plain, key=_size)[::-1]
        }
        starts = self._rng.sample(list(kinds.values()), min(len(kinds), _STARTS))
        groups: dict[tuple[str, str], list[arguments.Call]] = defaultdict(list)
        for start in starts:
            for name, value in self._changes(start):
                label = str(value.dtype) if isinstance(value, torch.Tensor) else repr(value)
                groups[name, label].append(start.arguments | {name: value})
        by_argument: dict[str, list[list[Sample]]] = defaultdict(list)
        for (name, _), group in zip(groups, self._accepted(list(groups.values())), strict=True):
            by_argument[name] += [self._rng.sample(group, len(group))] if group else []
        found = []
        for each_value in by_argument.values():
            in_turn = [group[turn] for turn in range(2) for group in each_value if turn < len(group)]
            found += in_turn[: _PER_ARGUMENT + len(self._hints)]
        for _ in range(2) if len(by_argument) > 1 else ():
            again = [self._changed_again(one) for one in self._rng.sample(found, min(len(found), _MIXED))]
            found += [group[0] for group in self._accepted(again) if group]
        return found + self._paired(starts + found)

    def _paired(self, samples: list[Sample]) -> list[Sample]:
        """What `samples` lack for each two arguments that may be left out to be set and unset in all four ways."""
        free = [one for one in self._schema.arguments if one.has_default or (one.kind or "").endswith("?")]
        calls, groups = [one.arguments for one in samples], []
        for (a, b), is_unset in itertools.product(itertools.combinations(free, 2), (False, True)):
            alike = [call for call in calls if _is_unset(a, call) == is_unset]
            if len(seen := {_is_unset(b, call) for call in alike}) == 1:
                changed = []
                for call in self._rng.sample(alike, min(len(alike), 2)):
                    changed += [{name: call[name] for name in call if name != b.name}] * b.has_default
                    changed += [call | {b.name: x} for x in arguments.alternatives(b, call, self._dtype, self._hints)]
                groups.append([call for call in changed if _is_unset(b, call) not in seen][: 2 * _PER_ARGUMENT])
        return [sample for group in self._accepted(groups) for sample in group[:2]]

    def _changed_again(self, sample: Sample) -> list[arguments.Call]:
        """Each argument is as likely as another, however many values it has."""
        changes = self._changes(sample)
        names = [name for name, _ in changes]
        picked = self._rng.choices(changes, [1 / names.count(name) for name in names], k=6) if changes else []
        return [sample.arguments | {name: value} for name, value in picked]


def samples(overloads: Sequence[Schema], dtype: torch.dtype, hints: Sequence[Any] = ()) -> list[Sample]:
    """Calls of some overloads of one operator that PyTorch accepts, the smallest first.

    `hints` are the constants that its spec compares with, which are worth a try as arguments.
    """
    operator, found = overloads[0].name.partition(".")[0], []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        recorded = _recorded(operator, dtype) if operator.startswith("aten::") else []
        for schema in overloads:
            drawer = _Drawer(schema, dtype, hints)
            first = [one for one in recorded if one.name == schema.name] or drawer.invented()
            found += first + drawer.varied(first)
    return sorted(found, key=_size)
