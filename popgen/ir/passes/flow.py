"""Simplifies branches and loops."""

from __future__ import annotations

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.editing import alias
from popgen.ir.graph import Node, Program, Value
from popgen.ir.loops import Loop
from popgen.ir.passes.dead import remove_dead
from popgen.ir.passes.dead_results import remove_dead_results
from popgen.ir.passes.invariants import never_fails, take_invariants
from popgen.ir.passes.rewrite import rewrite

# Both sides of a branch may run these, since that costs less than the branch does.
_CHEAP = frozenset({"size_tensor", "cast"})


def simplify_flow(program: Program) -> None:
    """Repeats until nothing changes, since each step can leave work for the others."""
    changed = True

    def rule(ir: Builder, node: Node) -> list[Value] | None:
        nonlocal changed
        if node.op == "identity" and "shape" not in node.attributes:
            return [value for value in node.inputs if value]
        if node.op not in ("if", "loop"):
            return None
        count = len(ir.graph.nodes)
        stays = _branch(ir, node) if node.op == "if" else _loop(ir, node)
        changed = changed or not stays or len(ir.graph.nodes) > count
        return None if stays else []

    while changed:
        changed = False
        remove_dead_results(program)
        remove_dead(program)
        rewrite(program, rule)


def _branch(ir: Builder, node: Node) -> bool:
    """Returns whether the node stays."""
    flag, then, otherwise = node.inputs[0], node.attributes["then_branch"], node.attributes["else_branch"]
    assert flag
    if flag.data is not None:
        taken = then if flag.data[0] else otherwise
        ir.graph.nodes += taken.nodes
        ir.graph.nodes += [alias(*pair, node.origin) for pair in zip(node.outputs, taken.outputs, strict=True)]
        return False
    rows = list(zip(node.outputs, then.outputs, otherwise.outputs, strict=True))
    inner = then.nodes + otherwise.nodes
    is_cheap = all(one.op in _CHEAP and not one.outputs[0].shape and never_fails(one) for one in inner)
    if is_cheap and all(output.shape == a.shape == b.shape for output, a, b in rows):
        ir.graph.nodes += inner
        for output, a, b in rows:
            chosen = _chosen(ir, flag, a, b)
            ir.graph.nodes.append(alias(output, chosen, node.origin))
        return False
    ir.graph.nodes += [alias(output, a, node.origin) for output, a, b in rows if a is b]
    node.outputs, then.outputs, otherwise.outputs = ([row[i] for row in rows if row[1] is not row[2]] for i in range(3))
    return True


def _chosen(ir: Builder, flag: Value, a: Value, b: Value) -> Value:
    if a is b:
        return a
    if a.dtype is DType.bool and not a.shape:
        # `and`, `or` and the flags of `break` give these. ONNX Runtime has no `Where` for bools.
        if a.data and b.data and a.data != b.data:
            chosen: Value = flag if a.data[0] else op.logical_not(ir, flag)
            return chosen
        if known := a.data or b.data:
            test = flag if known[0] == (a.data is not None) else op.logical_not(ir, flag)
            chosen = (op.logical_or if known[0] else op.logical_and)(ir, test, b if a.data else a)
            return chosen
    return ir.emit("where", [flag, a, b], {}, [a.dtype], lambda: [a.shape])[0]


def _loop(ir: Builder, node: Node) -> bool:
    loop = Loop(node)
    unchanged = [one for one in loop.carried if one.last is one.inner or one.last is one.first]
    for one in unchanged:
        ir.graph.nodes += [alias(value, one.first, node.origin) for value in (one.inner, one.result)]
        loop.carried.remove(one)
    loop.store()
    ir.graph.nodes += take_invariants(loop.body)
    return True
