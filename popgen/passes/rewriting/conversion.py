"""Takes one program through the steps of its target."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from popgen._fields import Fields
from popgen._spelling import suggestion
from popgen.errors import LoweringError, PopgenError
from popgen.ir.graph import Origin, Program
from popgen.passes.dead import remove_dead
from popgen.passes.rewriting.driver import Driver, Facts, FaultyRule, Setting
from popgen.passes.rewriting.references import Rewiring
from popgen.passes.rewriting.steps import LEGALISE, ONNX_SIZES
from popgen.passes.rewriting.target import Target, name_of

FIX = "See docs/tasks/fix-an-export.md#the-opset-or-the-dtype-lacks-an-operator"


def chosen_options(target: Target, given: Mapping[str, Any]) -> dict[str, Any]:
    """The target's options, with those that a user gives."""
    for name, value in given.items():
        if name not in target.options:
            fix = suggestion(str(name), target.options) or f" It has {', '.join(target.options) or 'none'}."
            raise PopgenError(f"The target `{target.name}` has no option `{name}`.{fix}")
        if type(value) is not (kind := type(target.options[name])):
            raise PopgenError(f"The option `{name}` must be of type {kind.__name__}, not {value!r}.")
    return {**target.options, **given}


class Quantisation(Fields):
    """What `quantize=` asks for: the bits of a level, and the names of the weights that must stay as they are."""

    bits: int
    kept: frozenset[str]


class Conversion(Setting):
    """A step is called with the program and with this."""

    check_assumptions: bool = True
    quantisation: Quantisation | None = None

    def run(self, rewire: Callable[[Rewiring], None] | None = None) -> None:
        """Rewrite the program in place, once. `rewire` carries out the steps that see the public graph."""
        first, last = self.target.opsets or (self.opset, self.opset)
        if not first <= self.opset <= last:
            fix = f"Export with opset_version={min(max(self.opset, first), last)}."
            raise LoweringError(f"the opset is {self.opset}, but must be from {first} to {last}. {fix}")
        done: list[str] = []
        for step in self.target.steps:
            if isinstance(step, str):
                self.apply(step)
            elif isinstance(step, Rewiring):
                assert rewire
                rewire(step)
            else:
                step(self.program, self)
            done.append(name_of(step))
            if LEGALISE in done[:-1] and not self.target.is_ours:
                self._keep_legal(done[-1], has_sizes=ONNX_SIZES not in done)
        if "simplify" not in done and any("joined" in node.attributes for node in self.program.graph.walk()):
            problem = "A loop concatenates its results, and only the step `simplify` can build that"
            raise LoweringError(f"{problem}. Add it to the steps of the target `{self.target.name}`.")

    def _keep_legal(self, step: str, has_sizes: bool) -> None:
        """A late step may build what a user's target lacks. Rules can rewrite that while they can read sizes."""
        driver = Driver(self, LEGALISE, only_illegal=True)
        kinds = dict.fromkeys((node.op, driver.dtype_of(node)) for node in self.program.graph.walk())
        illegal = [f"`{operator}` in {dtype}" for operator, dtype in kinds if not self.is_legal(operator, dtype)]
        if illegal and has_sizes:
            self._walk(driver)
        elif illegal:
            problem = f"The target `{self.target.name}` has no {', no '.join(illegal)}, which its step `{step}` builds"
            cause = " for dynamic sizes and checks" if step == ONNX_SIZES else ""
            raise LoweringError(f"{problem}{cause}. No rule is offered such nodes, so list them under `legal`.")

    def apply(
        self,
        stage: str,
        facts: Facts | None = None,
        *,
        share: bool = False,
        uses: Mapping[Any, int] | None = None,
        restate: bool = True,
        fold: bool = False,
    ) -> None:
        """Offer each node to the rules of `stage`. After the stage `legalise`, every node must be legal.

        With `share`, nodes that come out equal become one. `uses` is what `remove_dead` gives. With `restate`, a new
        value takes over the expressions for the sizes of the one that it replaces. With `fold`, small tensors of
        constants are computed.
        """
        if stage == LEGALISE or share or fold or stage in self.target.stages:
            self._walk(Driver(self, stage, facts=facts, share=share, uses=uses, restate=restate, fold=fold))

    def _walk(self, driver: Driver) -> None:
        try:
            driver.run()
        except FaultyRule as error:
            raise PopgenError(located(self.program, error.origin, str(error))) from None
        if driver.failures:
            remove_dead(self.program)
            failed = [node for node in self.program.graph.walk() if node in driver.failures]
            # The layers of a model share their lines.
            distinct = {
                (_origin(self.program, node.origin)._replace(module=""), driver.failures[node]): node
                for node in reversed(failed)
            }
            nodes = set(distinct.values())
            if lines := [located(self.program, node.origin, driver.failures[node]) for node in failed if node in nodes]:
                raise LoweringError("\n".join([*lines, FIX]))


def _origin(program: Program, index: int) -> Origin:
    return program.origins[index] if 0 <= index < len(program.origins) else Origin("")


def located(program: Program, origin: int, message: str) -> str:
    """`message`, after the user's line and the aten operator that made a node."""
    operator, module, file, line, function = _origin(program, origin)
    place = f"{file}:{line} in {function}{f' ({module})' if module else ''}: " if file else ""
    return f"{place}{operator}: {message}" if operator else f"{place}{message}"
