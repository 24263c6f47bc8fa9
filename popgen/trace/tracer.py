"""The state of one trace, and the services that its parts offer one another. `session.py` puts the parts together."""

from __future__ import annotations

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from popgen.errors import PopgenError
from popgen.ir.backend import Backend
from popgen.ir.graph import Origin, Value
from popgen.ir.sizes import HUGE
from popgen.pytorch.operators import Operator, aten
from popgen.trace.constants import Recipe
from popgen.trace.errors import Fix, TraceError
from popgen.trace.locations import located, source_line, user_frame
from popgen.trace.places import Memory, Place, Scope, Trail

if TYPE_CHECKING:
    from popgen.trace.autograd.state import Autograd
    from popgen.trace.dispatch.named.state import Naming
    from popgen.trace.dispatch.unsupported import Unsupported
    from popgen.trace.flow.branches import Flow
    from popgen.trace.model.watcher import Watcher
    from popgen.trace.model.weights import Weights
    from popgen.trace.sizes.guards import Guards
    from popgen.trace.tensor import Traced
    from popgen.trace.torchscript.routes import LateScripts

_E = TypeVar("_E", bound=TraceError)
_T = TypeVar("_T")


class _Thread(threading.local):
    tracer: Tracer | None = None


thread = _Thread()


class Tracer(ABC):
    guards: Guards  # Answers questions about dynamic numbers.
    weights: Weights  # Maps real tensors to their stand-ins.
    unsupported: Unsupported  # Lists the calls that cannot be lowered.
    flow: Flow  # Follows both answers to a question.
    autograd: Autograd  # Knows which tensors require a gradient.
    scripts: LateScripts  # Runs TorchScript as Python.
    naming: Naming  # Keeps the ONNX operators that the model names.
    watcher: Watcher  # Sees each Python function that the model calls.

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.size: Callable[[str, Any, Any], Any] = backend.size
        self.scope = self.main = Scope()
        self.trail = Trail()
        self.unsettled: dict[Memory, Place] = {}  # Views whose last write has not reached their base yet.
        self.origins: list[Origin] = []
        self.examples: dict[Memory, torch.Tensor] = {}  # The example behind each input.
        self.layouts: dict[Place, Any] = {}
        self.texts: dict[str, tuple[Any, str]] = {}  # The number and the format behind each placeholder in a string.
        # The path of the module that runs, the operators being decomposed, and the frame that called the model.
        self.module = ""
        self.active: list[Operator] = []
        self.outermost: FrameType | None = None
        self.mode: Any = None
        self.differentiating = False
        self.ended = False
        self.linked: list[Traced] = []  # The tensors that have twins.
        self.abandoned: set[Place] = set()  # Those whose tensor has taken another dtype, shape or memory in place.
        self.has_evaluated = False  # Whether the model has been given the value of a weight or a constant.
        self.default_dtype = torch.get_default_dtype()
        self.seeded: int | None = None  # How many origins there were when the model first seeded the generator.
        self.exporting = True  # What `torch.compiler.is_exporting` tells the model.
        self.was_asked_if_exporting = False
        self.raised_in: dict[Exception, str] = {}  # The innermost module that each error came from.
        # The first refusal. The model may catch it, but the path that it then takes is not the one of an eager run.
        self.failure: PopgenError | None = None
        # The result of each call with its recipe, while `verify` looks for the call that is wrong.
        self.watched: list[tuple[Origin, Recipe, Any]] | None = None

    def set_differentiating(self, differentiating: bool) -> None:
        self.differentiating = differentiating
        self.backend.set_differentiating(differentiating)

    # Where the model is

    def here(self, operator: str = "") -> Origin:
        frame = user_frame(sys._getframe(1), self.outermost)
        if frame is None:
            return Origin(operator, self.module)
        return Origin(operator, self.module, *source_line(frame.f_code, frame.f_lineno))

    def _written_line(self) -> Origin:
        """As `here`, but past the methods that `dataclasses` writes, which have no file."""
        frame = user_frame(sys._getframe(1), self.outermost)
        while frame is not None and frame.f_code.co_qualname.startswith("__create_fn__"):
            frame = user_frame(frame.f_back, self.outermost)
        return Origin("", self.module, *source_line(frame.f_code, frame.f_lineno)) if frame else self.here()

    def origin(self, operator: str) -> int:
        self.origins.append(self.here(operator))
        return len(self.origins) - 1

    def refuse(
        self,
        problem: str,
        advice: str = "",
        fix: Fix = Fix.CALL,
        kind: type[_E] = TraceError,  # type: ignore[assignment]
        origin: Origin | None = None,
    ) -> _E:
        # Once the model has returned, the last line that made something is the nearest.
        origin = origin or next((one for one in (self._written_line(), *self.origins[::-1]) if one.file), self.here())
        error = kind(f"{located(origin, problem, advice)}\n{fix.link}")
        error.problem = problem
        self.failure = self.failure or error
        return error

    # Subgraphs

    @contextmanager
    def inside(self, scope: Scope | None = None) -> Iterator[Scope]:
        """Trace into the subgraph that the back end has open. What is computed there does not exist outside it."""
        outer, length, unsettled = self.scope, len(self.trail), dict(self.unsettled)
        inner = self.scope = scope or outer.inner()
        inner.open = True
        self.backend.set_reached(inner.is_reached)
        try:
            yield inner
        finally:
            self.scope, self.unsettled, inner.open = outer, unsettled, False
            self.backend.set_reached(outer.is_reached)
            self.trail.rewind(length)

    def once(self, result: _T, form: Any = None) -> _T:
        """`result`; or, in code that is being traced again, the result that this node had the first time.

        The builder shares equal nodes, which has the same effect, but not random ones or those with subgraphs. Code
        that has come another way this time, or whose result has another `form`, gets no more of the old results.
        """
        scope, made = self.scope, (self.flow.key(sys._getframe(1).f_code, form), result)
        if scope.replayed and scope.replayed[0][0] != made[0]:
            scope.replayed.clear()
        scope.made.append(scope.replayed.popleft() if scope.replayed else made)
        first: _T = scope.made[-1][1]
        return first

    # Between PyTorch and the IR

    def fresh(self, value: Value) -> Traced:
        """A contiguous tensor that shares memory with no other."""
        place = Place(value, self.scope)
        place.order = tuple(range(len(place.shape)))
        return self.wrap(place)

    def dense_strides(self, shape: Sequence[Any], order: Sequence[int]) -> list[Any]:
        """`order` lists the axes from the outermost to the innermost."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis] = stride
            stride = self.size("mul", stride, shape[axis])
        return strides

    def item(self, value: Any, example: int | None = None, low: int = -HUGE) -> Any:
        """The element of an integer or bool value, as the same size each time."""
        if value not in self.scope.items:
            self.scope.items[value] = self.backend.item(value, example, low)
        return self.scope.items[value]

    def compute(self, name: str, *values: Value) -> Value:
        """Apply an aten overload to values."""
        return self.read(self.apply(name, *map(self.fresh, values)))

    def apply(self, name: str, *args: Any) -> Any:
        """Trace a call of an aten overload such as `add.Tensor`, with defaults for the arguments that are left out."""
        operator = aten(name)
        return self.call(operator, operator.bind(args, None))

    @abstractmethod
    def integer(self, size: Any) -> Any:
        """A size as the model sees it."""

    @abstractmethod
    def wrap(self, place: Place) -> Traced:
        """A new tensor that stands for a place."""

    @abstractmethod
    def lift(self, tensor: torch.Tensor) -> Traced:
        """The stand-in for a tensor, which may be real."""

    @abstractmethod
    def place(self, tensor: torch.Tensor) -> Place:
        """The place of a tensor's stand-in."""

    @abstractmethod
    def tensor_from(self, data: Any, dtype: torch.dtype | None) -> Any:
        """`torch.tensor` of data that may hold dynamic numbers and traced tensors."""

    @abstractmethod
    def rows(self, tensor: Traced) -> Any:
        """`tolist` of a tensor, whose first size may be dynamic."""

    @abstractmethod
    def ufunc(self, ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """One of NumPy's universal functions, of dynamic numbers."""

    @abstractmethod
    def read(self, tensor: torch.Tensor) -> Value:
        """The present value of a tensor."""

    @abstractmethod
    def settle(self) -> None:
        """Let every write to a view reach its base."""

    @abstractmethod
    def convert(self, argument: Any) -> Any:
        """An argument as a lowering takes it."""

    @abstractmethod
    def recipes(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The arguments with a recipe for each tensor; None unless all have one."""

    @abstractmethod
    def known(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """The value of a tensor that depends on no input."""

    @abstractmethod
    def example(self, tensor: torch.Tensor) -> Any:
        """The element, on the example inputs, of a tensor that is computed from sizes and constants; else None."""

    @abstractmethod
    def call(self, operator: Operator, bound: list[Any]) -> Any:
        """Trace a call, given all arguments in the schema's order."""

    @abstractmethod
    def lower(self, operator: Operator, name: str, leading: list[Any], bound: Sequence[Any]) -> Any:
        """Run a lowering whose first arguments are given as values."""
