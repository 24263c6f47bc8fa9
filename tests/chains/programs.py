"""Grows a random program from a seed, keeping each line that eager PyTorch runs."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

import torch

from tests.chains import steps

Shape = tuple[int | str, ...]
Sizes = dict[str, int]
Tensors = dict[str, torch.Tensor]

DTYPES = [torch.float32] * 7 + [torch.int64] * 3 + [torch.float64, torch.int32, torch.int8, torch.bool]
MODULES = {"torch": torch, "F": torch.nn.functional}


@dataclass(frozen=True)
class Program:
    """The first of `runs` gives the example inputs. A size that is a name is dynamic."""

    seed: int
    inputs: dict[str, tuple[torch.dtype, Shape]]
    lines: tuple[str, ...]
    outputs: tuple[str, ...]
    runs: tuple[Sizes, ...]

    @property
    def source(self) -> str:
        body = [*self.lines, f"return {', '.join(self.outputs)},"]
        return f"def forward({', '.join(self.inputs)}):\n" + "".join(f"    {line}\n" for line in body)

    def function(self) -> Any:
        names: dict[str, Any] = dict(MODULES)
        exec(compile(self.source, f"<chain {self.seed}>", "exec"), names)
        return names["forward"]

    def arguments(self, sizes: Sizes) -> Tensors:
        generator = torch.Generator().manual_seed(self.seed)
        tensors = {}
        for name, (dtype, shape) in self.inputs.items():
            whole = torch.randint(-6, 7, [sizes.get(str(size), size) for size in shape], generator=generator)
            x = tensors[name] = whole > 0 if dtype == torch.bool else (whole / 2).to(dtype)
            if x.is_floating_point() and self.seed % 5 == 0:
                x[whole == 5], x[whole == 6], x[whole == -6] = torch.nan, torch.inf, -torch.inf
        return tensors

    def __str__(self) -> str:
        return f"# seed {self.seed}: {self.inputs}\n# exported at {self.runs[0]}\n{self.source}"


def grow(seed: int) -> Program:
    rng = random.Random(seed)
    inputs = {name: (rng.choice(DTYPES), _shape(rng)) for name in "abc"[: rng.randint(1, 3)]}
    example = {name: rng.randint(1, 6) for name in "nm"}
    runs = [example, *({name: rng.randint(low, low + 5) for name in "nm"} for low in (0, 1, 3, 3))]
    start = Program(seed, inputs, (), (), ())
    states = {i: start.arguments(sizes) for i, sizes in enumerate(runs)}
    lines: list[str] = []
    readable, results = list(inputs), []
    length = rng.randint(3, 14)
    for _ in range(20 * length):
        (kind,) = rng.choices([steps.VIEWS, steps.EXACT, steps.WRITES, steps.ROUNDED], [8, 8, 5, 1])
        name = f"v{len(lines)}"
        full = [known for known in readable if all(state[known].numel() for state in states.values())]
        text = _filled(rng.choice(kind), rng, {known: states[0][known] for known in readable}, full)
        line = text if kind is steps.WRITES else f"{name} = {text}"
        after = _advanced(states, line, readable + [name] * (kind in (steps.VIEWS, steps.EXACT)))
        if 0 not in after or len(after) < 3:
            # A write may have changed the tensors, and a copy of them would lose their aliasing.
            if kind is steps.WRITES:
                states = {i: start.arguments(runs[i]) for i in states}
                for earlier in lines:
                    states = _advanced(states, earlier, [])
            continue
        states = after
        lines.append(line)
        results += [name] * (kind is not steps.WRITES)
        readable += [name] * (kind in (steps.VIEWS, steps.EXACT))
        if len(lines) == length:
            break
    # Unused results give the passes something to remove and to fuse.
    outputs = [name for name in results[:-1] if rng.random() < 0.6] + (results or readable)[-1:]
    return Program(seed, inputs, tuple(lines), tuple(outputs), tuple(runs[i] for i in states))


def _shape(rng: random.Random) -> Shape:
    return tuple(rng.choice(["n", "n", "n", "m", "m", 1, 2, 3, 4]) for _ in range(rng.choice([1, 2, 2, 2, 3, 3])))


def _filled(template: str, rng: random.Random, tensors: Tensors, full: list[str]) -> str:
    names = list(tensors)
    x, y, z, sized = rng.choices(names, range(1, len(names) + 1), k=4)
    rank = max(tensors[x].dim(), 1)
    n = f"{sized}.shape[{rng.randrange(tensors[sized].dim())}]" if tensors[sized].dim() else "2"

    def bound() -> str:
        return rng.choice([str(rng.randint(-4, 4))] * 4 + [n, f"({n} - 2)", f"({n} // 2)", f"(1 - {n})"])

    def piece() -> str:
        return f"{rng.choice(['', bound()])}:{rng.choice(['', bound()])}{rng.choice(['', '', ':2', ':3'])}"

    return template.format(
        **{"x": x, "y": y, "z": z, "n": n, "b": bound(), "s": piece(), "s2": piece()},
        **{name: rng.randrange(-rank, rank) for name in "de"},
        **{name: rng.randint(-2, 2) for name in "ij"},
        **{name: rng.randint(1, 3) for name in ("k", "k2")},
        full=rng.choice(full or ["None"]),
        order=rng.sample(range(rank), rank),
        flag=rng.random() < 0.5,
        dtype=rng.choice(DTYPES),
    )


def _advanced(states: dict[int, Tensors], line: str, exact: list[str]) -> dict[int, Tensors]:
    """The runs that survive `line`, with the tensors named in `exact` still safe to compute on."""
    code = compile(line, "<line>", "exec")
    after = {}
    for i, state in states.items():
        names = dict(state)
        try:
            exec(code, dict(MODULES), names)
        except Exception:  # Most random lines do not fit their tensors, and PyTorch says so in many ways.
            continue
        if all(x.dim() <= 6 and x.numel() <= 5000 for x in names.values()) and all(_tame(names[x]) for x in exact):
            after[i] = names
    return after


def _tame(x: torch.Tensor) -> bool:
    quarters = x.double().nan_to_num(0, 0, 0) * 4
    return bool(((quarters.abs() <= 1024) & (quarters == quarters.round())).all())
