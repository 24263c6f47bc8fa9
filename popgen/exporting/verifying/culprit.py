"""Finds the first aten call whose lowering disagrees with PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from popgen.exporting.exported import Exported
from popgen.exporting.rules import Rules
from popgen.exporting.running import Runner
from popgen.exporting.verifying.comparison import compare, random_values
from popgen.exporting.verifying.factorisations import factorising_nodes
from popgen.ir.backend import load_operators
from popgen.ir.graph import Origin
from popgen.passes.rewriting import Conversion
from popgen.trace.capture import capture
from popgen.trace.locations import located
from popgen.trace.request import Capture

_NO_CALL = (
    "Each aten call agrees with PyTorch on its own, so the cause is an optimisation (try `optimize=False`), or Python "
    "code that acts otherwise while it is exported."
)


def first_difference(exported: Exported, leaves: list[Any]) -> str:
    """Trace again with the result of every call as an output, and hold each against PyTorch's for the same call."""
    request, rules, conversion = exported.request, exported.rules, exported.conversion
    try:
        watching = request.replace(leaves=leaves, watch=True, differentiating=False)
        captured = capture(watching, rules.new_backend)
        captured.program.operators |= load_operators(rules.packages)
        again = conversion.replace(program=captured.program, skip=(), check_assumptions=False)
        got = Runner(Exported(request, captured, rules, again)).run(leaves)
        return next(_differences(captured, got, rules, again), _NO_CALL)
    except Exception as error:
        return f"The first call that differs could not be found: {error}"


def _differences(captured: Capture, got: list[torch.Tensor], rules: Rules, conversion: Conversion) -> Iterator[str]:
    outputs = captured.program.graph.outputs
    # Singular vectors and eigenvectors are left out as random numbers are, with all that follows from them.
    picked = {value for node in factorising_nodes(captured.program) for value in node.outputs}
    drawn, start = random_values(captured.program, picked), len(outputs) - len(captured.watched)
    for (origin, recipe), ours, value in zip(captured.watched, got[start:], outputs[start:], strict=True):
        if value not in drawn and (problem := compare(ours, recipe.evaluate())[1]):
            spec = rules.source_of(origin.operator) + _rewrites_of(origin, conversion)
            yield located(origin, f"{origin.operator} is the first call that differs: {problem}.", spec)


def _rewrites_of(origin: Origin, conversion: Conversion) -> str:
    """A sentence on the rules that have changed the nodes of a call."""
    indices = {index for index, one in enumerate(conversion.program.origins) if one == origin}
    rules = (rule for rule, origins in conversion.applied.items() if origins & indices)
    names = dict.fromkeys(f"`{rule.name}` in {rule.module.replace('.', '/')}.py" for rule in rules)
    return f" Its nodes were rewritten by {', '.join(names)}." if names else ""
