"""Questions that code asks about dynamic numbers: each is proved, computed, checked in the graph, or refused."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from popgen.ir.graph import Origin
from popgen.ir.sizes import Size, symbols_in
from popgen.trace.errors import Fix, PinError
from popgen.trace.locations import place
from popgen.trace.sizes import reals
from popgen.trace.sizes.symbols import Integer, Truth, example_of
from popgen.trace.tracer import Tracer

# Where code needs a plain number, and a size can have at most this many values, the graph has a branch for each.
_MOST_VALUES = 16
_ASKING = "torch.fx.experimental.symbolic_shapes"  # Where `guard_or_false` is.


class Assumption(NamedTuple):
    """A condition that the graph needs."""

    condition: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.condition}, from {place(self.origin)}"


class Guards:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.symbols: dict[str, Any] = {}

    def known(self, truth: Truth) -> bool | None:
        """What is proved, already checked, or settled by the branch that is being traced."""
        if type(truth.size) is int:
            return bool(truth.size)
        known = self._tracer.scope.facts.get(truth.size)
        a, symbol, b = truth.comparison or (None, "", None)
        if known is not None or symbol not in ("and", "or") or not isinstance(a, Truth) or not isinstance(b, Truth):
            return known
        parts, settling = {self.known(a), self.known(b)}, symbol == "or"
        return settling if settling in parts else None if None in parts else not settling

    def decide(self, truth: Truth) -> bool:
        """Answer `bool(truth)`."""
        known = self.known(truth)
        if known is None:
            known = self._tracer.flow.ask(truth)
        return known

    def picks(self, truth: Truth) -> bool:
        """Choose among items. The same instruction has asked whether there is one, and that must not answer this."""
        return bool(self._tracer.flow.decide_at(truth, "item"))

    def ask_unknowable(self, refusal: Callable[[], Exception]) -> bool:
        """A question that no graph can answer. Only code that computes the same for either answer is accepted."""
        tracer = self._tracer
        unknown = Truth(tracer, tracer.once(tracer.backend.symbol("", None, 0, 1)))
        tracer.flow.unknowable[unknown.size] = refusal
        return unknown.bool_()

    def decide_or(self, truth: Truth, default: bool) -> bool:
        """PyTorch asks this way where `default` is right for any size, as in tests of broadcasting and emptiness."""
        known = self.known(truth)
        if known is not None:
            return known
        orders = truth.comparison is not None and truth.comparison[1] not in ("==", "!=")
        is_exact = (orders and truth.example is not None) or self._is_verdict()
        return self.decide(truth) if is_exact else default

    def _is_verdict(self) -> bool:
        """Whether PyTorch's Python code asks, and the model would catch the error to which `default` may lead."""
        flow = self._tracer.flow
        if not flow.is_caught(RuntimeError):
            return False
        return any(frame.f_globals.get("__name__") == _ASKING for frame in itertools.islice(flow.frames(), 1))

    def expect(self, truth: Truth, error: type[Exception] | None = RuntimeError, why: str = "") -> bool:
        """The caller raises `error`, or refuses, unless `truth` holds. The graph then fails, or takes the handler."""
        known = self.known(truth)
        if known is not None:
            return known
        if error and self._tracer.flow.is_caught(error):
            return self.decide(truth)
        if truth.example == 0 and self._tracer.scope.is_reached:
            return False
        self.check(truth, why)
        return True

    def demand(self, condition: Callable[[], Truth], error: Exception) -> None:
        """An eager run raises `error` unless `condition` holds. That matters only where the model catches it."""
        if self._tracer.flow.is_caught(type(error)) and not self.decide(condition()):
            raise error

    def assume(self, truth: Truth, why: str = "") -> None:
        """Check `truth` in the graph, unless that leaves a dynamic size only one value."""
        for part in truth.implied():
            if self._tracer.scope is self._tracer.main and (pinned := self._pinned(part)):
                raise self._size_error(self.symbols[pinned], [pinned])
        self.check(truth, why)

    def learn(self, truth: Truth) -> None:
        """`truth` holds in the rest of this scope."""
        for part in truth.implied():
            self._tracer.scope.facts[part.size] = True
            self._tracer.scope.facts[part.sym_not().size] = False

    def check(self, truth: Truth, why: str = "") -> None:
        """Have each run fail in which `truth` is false."""
        tracer = self._tracer
        origin = tracer.origin(tracer.active[-1].name if tracer.active else "assumption")
        tracer.backend.check(truth.size, f"{truth} ({why})" if why else str(truth), origin)
        self.learn(truth)

    def _pinned(self, truth: Truth) -> str | None:
        """The dynamic size that has only one value where `truth` holds."""
        if truth.comparison is None or truth.comparison[1] != "==":
            return None
        a, _, b = truth.comparison
        if not isinstance(a, Integer) or not isinstance(b, Integer):
            return None
        size, difference = self._tracer.size, a.sub(b).size
        for name in self.names(difference):
            symbol = self.symbols[name]
            if type(size("floordiv", difference, size("sub", symbol, symbol.example))) is int:
                return name
        return None

    def names(self, *sizes: Size) -> list[str]:
        """The dynamic sizes of the inputs that these are computed from."""
        atoms = {atom for size in sizes for atom in symbols_in(size)}
        return [name for name, symbol in self.symbols.items() if symbol.atom in atoms]

    def narrow(self, size: Any, low: int, high: int) -> int:
        """The value of a size that lies between two bounds, by halving. Each question is a branch."""
        node = Integer(self._tracer, size)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self.picks(node.le(node.wrap_int(middle))) else (middle + 1, high)
        return low

    def has_few_values(self, size: Any) -> bool:
        return type(size) is not int and size.high - size.low < _MOST_VALUES and not self._tracer.active

    def pin(self, size: Any) -> int:
        """Code needs a size as a plain integer."""
        if type(size) is int:
            return size
        self._tracer.flow.rewrite_caller()
        if self.has_few_values(size):
            return self.narrow(size, size.low, size.high)
        self._tracer.flow.want_constants([Integer(self._tracer, size)])
        if example_of(size) is None:
            raise self.value_error()
        raise self._size_error(size, self.names(size))

    def pin_float(self, real: reals.Real) -> float:
        self._tracer.flow.rewrite_caller()
        self._tracer.flow.want_constants([real])
        if real.example is None:
            raise self.value_error()
        raise self._size_error(real, self.names(*real.sizes))

    def value_error(self) -> Exception:
        return self._tracer.refuse(
            f"{self.subject()} needs a plain number, but this one depends on the values of a tensor.",
            "Keep it in a tensor, or pass the result of `.item()` straight to PyTorch.",
            Fix.VALUE,
            PinError,
        )

    def _size_error(self, size: Any, names: list[str]) -> Exception:
        return self.pin_error(f"{self.subject()} pins the dynamic size `{size}` to {size.example}.", names)

    def pin_error(self, problem: str, names: list[str]) -> Exception:
        listed = " and ".join(f"`{name}`" for name in names) or "the sizes that it comes from"
        advice = f"Compute this with tensor operators, or take {listed} out of dynamic_shapes."
        error = self._tracer.refuse(problem, advice, Fix.PINNED, PinError)
        error.sizes = tuple(names)
        return error

    def subject(self) -> str:
        active = self._tracer.active
        return f"PyTorch's decomposition of {active[-1].name}" if active else "this"
