"""Grows a random Python program from a seed."""

from __future__ import annotations

import ast
import random
import re
import textwrap
from collections.abc import Sequence

from tests.programs.eager import Program, Run, expectations
from tests.programs.grammar import THEMES, Scope, Writer, sections

DEFINITIONS = dict(sections("definitions"))
MODULES = "bisect collections contextlib copy dataclasses fractions functools itertools logging math numbers".split()
MODULES += "numpy operator types weakref".split()

# The parameters of `forward`, the arguments that it is called with, and the line that unpacks them.
PLAIN = ("x, y, ids", "x, y, ids", "")
STRUCTURED = [
    ("batch", "{'x': x, 'y': y, 'ids': ids},", "x, y, ids = batch['x'], batch['y'], batch['ids']"),
    ("x, rest", "x, [y, (ids, None, 'text')]", "y, (ids, _, _) = rest"),
    ("batch", "Triple(x, y, ids),", "x, y, ids = batch"),
    ("batch", "Batch(x, y, ids),", "x, y, ids = batch.shifted, batch.y + batch.total, batch.ids"),
    ("batch", "Slotted(x, y, ids),", "x, y, ids = batch.x, batch.y, batch.ids"),
    ("batch", "Attributes(x=x, y=y, ids=ids),", "x, y, ids = batch.x, batch['y'], batch.ids"),
    ("batch", "types.MappingProxyType({'x': x, 'y': y, 'ids': ids}),", "x, y, ids = batch.values()"),
    ("*inputs", "x, y, ids", "x, y, ids = inputs"),
]
# The variables that `forward` may return, with their first values.
RESULTS = {
    "v": ["x.sum(0)", "y.sum(0)", "torch.ones(3)"],
    "a": ["x + 1", "x.clone()", "x * 2", "x"],
    "r": ["y + 1", "y.clone()", "x - 1", "y"],
    "s": ["y.sum()", "torch.zeros(())"],
    "i": ["0", "n"],
}


def grow(seed: int, themes: Sequence[str] = THEMES) -> Program:
    """The first program from the seed that eager PyTorch runs exactly, on the example and on most other inputs."""
    rng = random.Random(seed)
    # Few themes at a time, so that one refusal does not hide everything else.
    chosen = rng.sample(list(themes), min(rng.choice([1, 1, 2, 2, 3, 4]), len(themes)))
    chosen += [theme for theme in ("branches", "loops") if theme in themes and rng.random() < 0.25]
    # PyTorch raises more errors with autograd than without, and a handler would see them.
    has_gradients = rng.random() < 0.15 and "exceptions" not in chosen
    has_source = rng.random() > 0.04
    while True:
        program = Program(seed, _source(rng, chosen, has_gradients), _runs(rng), has_gradients, has_source)
        if len(program.source) < 5000 and len(expectations(program)) > 0.6 * len(program.runs):
            return program


def _runs(rng: random.Random) -> tuple[Run, ...]:
    n, m = rng.choices(range(7), [1, 4, 6, 6, 6, 6, 6], k=2)
    sizes = [(n, m)] * 3 + [(0, m), (n, 0), (1, 1), (2, 2), (rng.randint(9, 12), rng.randint(1, 3))]
    sizes += [(rng.randint(1, 7), rng.randint(1, 7)) for _ in range(4)]
    return tuple(Run(n, m, rng.randrange(10**6)) for n, m in sizes)


def _source(rng: random.Random, themes: list[str], has_gradients: bool) -> str:
    writer = Writer(rng, themes)
    is_module = "layers" in themes or rng.random() < 0.8
    parameters, arguments, unpacking = rng.choice(STRUCTURED) if rng.random() < 0.15 else PLAIN
    names = [name for name in RESULTS if name == "v" or rng.random() < 0.55]
    result = f"({', '.join(names)},)"
    if has_gradients:
        terms = [name if name == "s" else f"{name}.cumsum(0).cumsum(-1).sum()" for name in names if name != "i"]
        result = f"({' + '.join(terms)}, {', '.join(names)})"
    elif rng.random() < 0.1:
        result = f"dict({', '.join(f'{name}={name}' for name in names)})"
    writable = tuple((name, name.upper()) for name in names)
    given = (("x", "A"), ("y", "R"), ("ids", "D"), ("m", "N"), ("n", "N"))
    scope = Scope(given + writable, writable, result, 3, is_module)
    lines = [unpacking, "n, m = x.shape[0], y.shape[0]", *(f"{name} = {rng.choice(RESULTS[name])}" for name in names)]
    lines += [writer.block(scope, rng.choice([1, 1, 2, 2, 3, 4])), f"return {result}"]
    forward = _nested(f"def forward({'self, ' * is_module}{parameters}):", lines)
    ending = f"def arguments(x, y, ids):\n    return {arguments}"

    hoisted = [text for texts in writer.hoisted.values() for text in texts]
    needed = _needed("\n".join([forward, ending, *hoisted]), writer)
    members = [text for text in needed if text.startswith("self.")]
    if is_module:
        init = _nested("def __init__(self):", ["super().__init__()", *members, *writer.hoisted["init"]])
        model = (
            _nested("class Model(nn.Module):", [init, *writer.hoisted["method"], forward]) + "\nmodel = Model().eval()"
        )
    else:
        model = f"{forward}\nmodel = forward"
    text = "\n".join([*(text for text in needed if text not in members), *writer.hoisted["top"], model, ending])
    imports = [f"import {name}" for name in MODULES if re.search(rf"\b{name}\.", text)]
    # Printing the tree drops the brackets that are not needed.
    return ast.unparse(ast.parse("\n".join([*imports, "import torch", "from torch import nn", text])))


def _nested(header: str, lines: list[str]) -> str:
    return header + "\n" + textwrap.indent("\n".join(lines), "    ")


def _needed(text: str, writer: Writer) -> list[str]:
    """The definitions that `text` mentions, and those that they mention, which always come earlier."""
    found: list[str] = []
    for name, template in reversed(DEFINITIONS.items()):
        if re.search(rf"\b{re.escape(name)}\b|[\"']{name.removeprefix('self.')}[\"'{{]", text):
            found.insert(0, writer.chosen(template).replace("@@", "@"))
            text += f"\n{found[0]}"
    return found
