"""Questions that code asks about dynamic numbers: each is proved, checked in the graph, or refused."""

from __future__ import annotations

import re
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from popgen.ir.graph import Origin
from popgen.trace.locations import PinError, calling_frame, place
from popgen.trace.python import conditions, tables
from popgen.trace.sizes.symbols import Integer, Real, Truth, example_of

if TYPE_CHECKING:
    from popgen.trace.tracer import Tracer


class Assumption(NamedTuple):
    """A condition on dynamic sizes that held for the example inputs, and that the graph needs."""

    condition: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.condition}, from {place(self.origin)}"


class Guards:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.symbols: dict[str, Any] = {}

    def known(self, truth: Truth) -> bool | None:
        """What is proved, or already checked."""
        if type(truth.size) is int:
            return bool(truth.size)
        return self._tracer.scope.facts.get(truth.size)

    def decide(self, truth: Truth) -> bool:
        """Branch as the example inputs do."""
        known = self.known(truth)
        if known is not None:
            return known
        if (caller := calling_frame()) and (answer := conditions.settled(caller)) is not None:
            return answer
        self._tracer.shadows.offer("min", "max")
        if truth.example is None:
            is_equality = truth.comparison is not None and truth.comparison[1] == "=="
            if caller and (answer := conditions.required(caller, is_equality)) is not None:
                self._assume(truth if answer else truth.sym_not())
                return answer
            raise self._tracer.refuse(
                f"{self._subject()} branches on the values of a tensor, which are known only when the graph runs.",
                "Use `torch.where` or `torch.cond`; or `torch._check`, if the condition always holds.",
            )
        holds = truth if truth.example else truth.sym_not()
        if pinned := self._pinned(holds):
            raise self._size_error(self.symbols[pinned], [pinned])
        self._assume(holds)
        return bool(truth.example)

    def decide_or(self, truth: Truth, default: bool) -> bool:
        """PyTorch asks this way where `default` is right for any size, as in tests of broadcasting and emptiness."""
        known = self.known(truth)
        if known is not None:
            return known
        orders = truth.comparison is not None and truth.comparison[1] not in ("==", "!=")
        return self.decide(truth) if orders and truth.example is not None else default

    def expect(self, truth: Truth) -> bool:
        """The caller raises an error unless `truth` holds, and so does the graph."""
        known = self.known(truth)
        if known is not None:
            return known
        if truth.example == 0:
            return False
        self._assume(truth)
        return True

    def _assume(self, truth: Truth) -> None:
        tracer = self._tracer
        origin = tracer.origin(tracer.active[-1].name if tracer.active else "assumption")
        tracer.backend.check(truth.size, str(truth), origin)
        tracer.scope.facts[truth.size] = True
        tracer.scope.facts[truth.sym_not().size] = False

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

    def names(self, size: Any) -> list[str]:
        """The dynamic sizes of the inputs that a size, or a message about one, mentions."""
        return [name for name in self.symbols if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", str(size))]

    def pin(self, size: Any) -> int:
        """Code needs a size as a plain integer."""
        if type(size) is int:
            return size
        self._tracer.shadows.offer("int", "len", "float", "range", "math")
        if example_of(size) is None:
            raise self.value_error()
        raise self._size_error(size, self.names(size))

    def look_up(self, key: Integer, caller: FrameType) -> None:
        """A size is being hashed, so it will miss each plain key. In a table, that must be so in an eager run too."""
        numbers = tables.numbers_in_keys(caller)
        if numbers is None or any(key.eq(key.wrap_int(number)).bool_() for number in numbers):
            raise self.value_error() if key.example is None else self._size_error(key.size, self.names(key.size))

    def pin_float(self, real: Real) -> float:
        self._tracer.shadows.offer("float", "math")
        if real.example is None:
            raise self.value_error()
        raise self._size_error(real, self.names(real))

    def value_error(self) -> Exception:
        return self._tracer.refuse(
            f"{self._subject()} needs a plain number, but this one depends on the values of a tensor.",
            "Keep it in a tensor, or pass the result of `.item()` straight to PyTorch. For a loop, use "
            "`torch.while_loop`.",
            PinError,
        )

    def _size_error(self, size: Any, names: list[str]) -> Exception:
        return self.pin_error(f"{self._subject()} pins the dynamic size `{size}` to {size.example}.", names)

    def pin_error(self, problem: str, names: list[str]) -> Exception:
        listed = " and ".join(f"`{name}`" for name in names) or "the sizes that it comes from"
        error = self._tracer.refuse(
            problem,
            f"Use tensor operators, `torch.cond` or `torch.while_loop`, or take {listed} out of dynamic_shapes.",
            PinError,
        )
        error.sizes = tuple(names)
        caller = calling_frame()
        error.asks_if_exporting = caller is not None and any("exporting" in name for name in caller.f_code.co_names)
        return error

    def _subject(self) -> str:
        active = self._tracer.active
        return f"PyTorch's decomposition of {active[-1].name}" if active else "this"
