"""Finds example calls of an operator, for the maintainers' commands."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from popgen.pytorch import private, schemas
from popgen.pytorch.private import pytree

_SHAPES = ((), (0,), (3,), (2, 3), (2, 3, 4))
_VALUES: dict[str, list[Any]] = {"int": [0, 1, -1], "size": [1, 2], "float": [0.5, -2.0], "scalar": [2, -0.5]}
_VALUES |= {"bool": [False, True], "int[]": [[0], [1, 1]], "size[]": [[1], [2, 3]]}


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
        sample = _sample(overload, args, kwargs) if overload._schema.name == self.operator else None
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


def _invented(operator: str, dtype: torch.dtype) -> Iterator[Sample]:
    """Arguments made up from the schema, as far as PyTorch accepts them."""
    namespace, _, name = operator.partition("::")
    for schema, shape in itertools.product(schemas.overloads(operator), _SHAPES):
        overload = getattr(getattr(getattr(torch.ops, namespace), name), schema.name.partition(".")[2])
        needed = [one for one in schema.arguments if not one.has_default]
        choices: list[Any] = []
        for argument in needed:
            kind = (argument.kind or "").removesuffix("?")
            tensor = torch.testing.make_tensor(shape, dtype=dtype, device="cpu", low=-4, high=4)
            choices.append({"tensor": [tensor], "tensor[]": [[tensor, tensor]]}.get(kind) or _VALUES.get(kind, [None]))
        for values in () if schema.is_out else itertools.islice(itertools.product(*choices), 6):
            sample = _sample(overload, (), {one.name: value for one, value in zip(needed, values, strict=True)})
            try:
                sample(*(tensor.clone() for tensor in sample.tensors))
            except Exception:
                continue
            yield sample


def samples(operator: str, dtype: torch.dtype) -> list[Sample]:
    """Calls of `aten::add` that PyTorch accepts, the smallest first."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        found = (_recorded(operator, dtype) if operator.startswith("aten::") else []) or list(
            _invented(operator, dtype)
        )
    return sorted(found, key=lambda sample: (sum(tensor.numel() for tensor in sample.tensors), len(sample.leaves)))
