"""Runs a random program in eager PyTorch, to learn what its graph must give."""

from __future__ import annotations

import contextlib
import functools
import linecache
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

INPUTS = ("x", "y", "ids")
AXES = {"x": {0: "n"}, "y": {0: "m"}, "ids": {0: "m"}}
# Float32 adds and multiplies small multiples of 1/16 without rounding, so no branch can flip by the order of a sum.
LARGEST, STEPS_IN_ONE = 2**15, 16
MOST_ELEMENTS, MOST_LINES = 1000, 1500


class Run(NamedTuple):
    n: int
    m: int
    draw: int

    def inputs(self) -> dict[str, torch.Tensor]:
        generator = torch.Generator().manual_seed(self.draw)
        x, y = (torch.randint(-3, 4, (rows, 3), generator=generator).float() for rows in (self.n, self.m))
        return {"x": x, "y": y, "ids": torch.randint(3, (self.m,), generator=generator)}


@dataclass(frozen=True)
class Program:
    """`source` defines `model`, and `arguments`, which packs the inputs for it. The first of `runs` is the example."""

    seed: int
    source: str
    runs: tuple[Run, ...]
    has_gradients: bool = False
    has_source: bool = True

    @functools.cached_property
    def filename(self) -> str:
        return f"program_{zlib.crc32(self.source.encode()):08x}{'' if self.has_source else '_unseen'}.py"

    def instance(self) -> tuple[Any, Any]:
        """A new `model` and `arguments`, with globals of their own."""
        if self.has_source:
            linecache.cache[self.filename] = (
                len(self.source),
                None,
                f"{self.source}\n".splitlines(True),
                self.filename,
            )
        names = {"__name__": "program"}
        exec(_compiled(self.source, self.filename), names)
        return names["model"], names["arguments"]

    def __str__(self) -> str:
        notes = ", with gradients" * self.has_gradients + ", with no source file" * (not self.has_source)
        return f"{self.source}\n# seed {self.seed}, exported at {self.runs[0]}{notes}"


class Expected(NamedTuple):
    """`results` is None where the program rejects the inputs itself.

    `state` has each input and buffer, before the run and after it.
    """

    results: list[Any] | None
    gradients: dict[str, torch.Tensor]
    state: dict[str, tuple[torch.Tensor, torch.Tensor]]


class Unfit(BaseException):
    """A run is too long, or its numbers are not exact. The program's own handlers do not catch this."""


class _Exact(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            if result.numel() > MOST_ELEMENTS:
                raise Unfit
            steps = result.detach().numpy() * float(STEPS_IN_ONE)
            # A program rounds a quotient down at once.
            if function.__name__ != "div" and ((steps % 1).any() or (abs(steps) > LARGEST * STEPS_IN_ONE).any()):
                raise Unfit
        return result


@functools.lru_cache(maxsize=4)
def _compiled(source: str, filename: str) -> CodeType:
    return compile(source, filename, "exec", dont_inherit=True)


@contextlib.contextmanager
def _counting_lines(filename: str) -> Iterator[None]:
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        if frame.f_code.co_filename != filename:
            return None
        lines += 1
        if lines > MOST_LINES and event == "line":
            raise Unfit
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


def expected(program: Program, run: Run, model: Any, arguments: Any) -> Expected:
    leaves = run.inputs()
    before = {name: x.clone() for name, x in (leaves | _buffers(model)).items()}
    sources = {name: leaves[name].requires_grad_() for name in ("x", "y") if program.has_gradients}
    if isinstance(model, torch.nn.Module) and program.has_gradients:
        sources |= dict(model.named_parameters())
    with torch.set_grad_enabled(program.has_gradients):
        inputs = {name: leaf.clone() for name, leaf in leaves.items()}
        try:
            with _counting_lines(program.filename), _Exact():
                returned = model(*arguments(**inputs))
        except Exception as error:
            if type(error).__name__ == "Rejected" or error.args == ("rejected",):
                return Expected(None, {}, {})
            raise
    results = list(returned.values() if isinstance(returned, dict) else returned)
    if not (isinstance(returned, dict | tuple) and results):
        raise Unfit
    if any(not torch.is_tensor(one) and abs(one) > LARGEST for one in results):
        raise Unfit
    gradients = {name: torch.zeros_like(source) for name, source in sources.items()}
    if sources and results[0].requires_grad:
        found = torch.autograd.grad(results[0], list(sources.values()), materialize_grads=True)
        gradients = dict(zip(sources, found, strict=True))
    return Expected(results, gradients, {name: (before[name], x) for name, x in (inputs | _buffers(model)).items()})


def _buffers(model: Any) -> dict[str, torch.Tensor]:
    return dict(model.named_buffers(remove_duplicate=False)) if isinstance(model, torch.nn.Module) else {}


@functools.lru_cache(maxsize=1)
def expectations(program: Program) -> dict[Run, Expected]:
    """For each run that eager PyTorch can do. It is empty unless the example gives results."""
    found = {}
    for run in program.runs:
        # Random code fails in many ways, such as by taking a row of an empty tensor.
        with contextlib.suppress(Exception, Unfit):
            found[run] = expected(program, run, *program.instance())
        if program.runs[0] not in found or found[program.runs[0]].results is None:
            return {}
    return found
