"""Simplifies branches and loops."""

from __future__ import annotations

from popgen.generated.passes.flow import chosen
from popgen.ir.builder import Builder
from popgen.ir.editing import alias, operands
from popgen.ir.graph import Node, Program, Value
from popgen.ir.loops import Loop
from popgen.ir.sizes import Atom
from popgen.passes.dead import remove_dead
from popgen.passes.dead_results import remove_dead_results
from popgen.passes.invariants import never_fails, take_invariants
from popgen.passes.rewrite import Rewriter

# Both sides of a branch may run these, since that costs less than the branch does.
_CHEAP = frozenset({"size_tensor", "cast"})


def simplify_flow(program: Program) -> None:
    """Repeats until nothing changes, since each step can leave work for the others."""
    changed = True
    while changed:
        remove_dead_results(program)
        remove_dead(program)
        (simplifier := _Flow(program)).run()
        changed = simplifier.changed


class _Flow(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program, self._simplified)
        self.changed = False
        self._symbols: dict[Value, list[Atom]] = {}
        for atom in program.sizes.atoms:
            self._symbols.setdefault(atom.source, []).append(atom)

    def _simplified(self, ir: Builder, node: Node) -> list[Value] | None:
        if node.op == "identity" and "shape" not in node.attributes:
            self._replace(node.outputs[0], *operands(node))
            return []
        if node.op == "loop":
            self._loop(Loop(node))
        elif node.op == "if" and not self._branch(node):
            self.changed = True
            return []
        return None

    def _replace(self, value: Value, source: Value) -> None:
        """Its symbols move at once, since where they are read from decides what may leave a loop."""
        self.replaced[value] = source
        for symbol in self._symbols.get(value, ()):
            symbol.source = source

    def _forward(self, value: Value, source: Value) -> None:
        self.changed = True
        if value.shape == source.shape:
            self._replace(value, source)
        else:
            self.graph.nodes.append(alias(value, source, self.origin))

    def _branch(self, node: Node) -> bool:
        """Returns whether the node stays."""
        flag, then, otherwise = node.inputs[0], node.attributes["then_branch"], node.attributes["else_branch"]
        assert flag
        rows = list(zip(node.outputs, then.outputs, otherwise.outputs, strict=True))
        if flag.data is not None:
            self.graph.nodes += (then if flag.data[0] else otherwise).nodes
            for output, a, b in rows:
                self._forward(output, a if flag.data[0] else b)
            return False
        inner = then.nodes + otherwise.nodes
        is_cheap = all(one.op in _CHEAP and not one.outputs[0].shape and never_fails(one) for one in inner)
        if is_cheap and all(output.shape == a.shape == b.shape for output, a, b in rows):
            self.graph.nodes += inner
            for output, a, b in rows:
                self._forward(output, chosen(self, flag, a, b))
            return False
        for output, a, b in rows:
            if a is b:
                self._forward(output, a)
        kept = [row for row in rows if row[1] is not row[2]]
        node.outputs, then.outputs, otherwise.outputs = ([row[i] for row in kept] for i in range(3))
        return True

    def _loop(self, loop: Loop) -> None:
        for one in [one for one in loop.carried if one.last is one.inner or one.last is one.first]:
            # The body is already walked, so it reads a copy until the next walk.
            self.graph.nodes.append(alias(one.inner, one.first, self.origin))
            self._forward(one.result, one.first)
            loop.carried.remove(one)
        loop.store()
        invariants = take_invariants(loop.body)
        self.graph.nodes += invariants
        self.changed = self.changed or bool(invariants)
