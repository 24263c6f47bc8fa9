"""Says what a target does with each IR operator."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from popgen.codegen.analysis import built_in_operators
from popgen.codegen.irdefs import DTYPE_GROUPS, Operator
from popgen.codegen.types import DTYPE, FLOAT, TENSOR
from popgen.errors import LoweringError
from popgen.exporting.options import DEFAULT_OPSET
from popgen.generated import op
from popgen.generated.operators import OPERATORS
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, DType
from popgen.passes.rewriting import Target
from popgen.passes.rewriting.steps import LEGALISE

LEGAL, REWRITTEN, MISSING = "legal", "rewritten", "missing"


def fates(target: Target, operator: Operator) -> dict[str, list[DType]]:
    """The real dtypes of each fate, at the default opset. A rule may still decline a node, or need a missing one."""
    if any(output.derive == "complex_type" for output in operator.outputs):
        return {}
    dtypes = operator.dtypes.get("T") or next(iter(operator.dtypes.values()), None)
    if dtypes is None:
        source = operator.outputs[0].source
        dtypes = frozenset({source}) if isinstance(source, DType) else DTYPE_GROUPS["float"]
    rules = [rule for rule in target.rules_for(LEGALISE, operator.name) if rule.on != LEGAL]
    found: dict[str, list[DType]] = {LEGAL: [], REWRITTEN: [], MISSING: []}
    computed = (dtype for dtype in dtypes if dtype.category != COMPLEX and dtype.bits >= 8)  # 4 bits are only stored.
    for dtype in sorted(dtype for dtype in computed if _makes_nodes(operator, dtype)):
        fitting = [rule for rule in rules if rule.dtypes is None or dtype in rule.dtypes]
        has_rule = any(rule.operator == operator.name or rule.dtypes for rule in fitting)
        is_legal = target.is_legal(operator.name, dtype, DEFAULT_OPSET)
        found[LEGAL if is_legal else REWRITTEN if has_rule else MISSING].append(dtype)
    return {fate: members for fate, members in found.items() if members}


def _makes_nodes(operator: Operator, dtype: DType) -> bool:
    """A shortcut spares some, such as `floor` of an integer."""
    types = [one.type for one in operator.parameters]
    if operator.name not in OPERATORS or types[:1] != [TENSOR] or not set(types[1:]) <= {DTYPE, FLOAT}:
        return True
    made = []
    for other in (DType.float32, DType.float64):
        ir, rest = Builder(), [other if one == DTYPE else 0.5 for one in types[1:]]
        with contextlib.suppress(LoweringError):
            getattr(op, operator.name)(ir, ir.input("x", dtype, [2, 2]), *rest)
            made.append(any(node.op == operator.name for node in ir.graph.nodes))
    return any(made) or not made


def described(found: dict[str, list[DType]]) -> str:
    return "; ".join(f"{fate} in {_names(dtypes)}" for fate, dtypes in found.items())


def table(target: Target) -> list[tuple[str, str, str]]:
    """Each operator on real numbers, with its main fate, and with all its fates where they differ by dtype."""
    found = {name: fates(target, operator) for name, operator in sorted(built_in_operators().items())}
    return [
        (name, MISSING if MISSING in each else next(iter(each)), described(each) if len(each) > 1 else "")
        for name, each in found.items()
        if each
    ]


def _names(dtypes: Iterable[DType]) -> str:
    left, names = set(dtypes), []
    for name in ("integer", "float", *DType.__members__):
        if DTYPE_GROUPS[name] <= left:
            names.append(name)
            left -= DTYPE_GROUPS[name]
    return ", ".join(names)
