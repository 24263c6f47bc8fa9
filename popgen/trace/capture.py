"""Runs a model on stand-ins for its inputs, as often as it takes, and hands over the program that it computes."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import torch

from popgen.errors import InternalError, LoweringError, PopgenError
from popgen.ir.backend import Backend
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.pytorch.private import eagerly
from popgen.trace import boundary, frozen
from popgen.trace.autograd.state import Needs
from popgen.trace.dispatch.named.state import Naming
from popgen.trace.environment import inference, intercepting, is_tracing
from popgen.trace.errors import Fix, Restart, TraceError
from popgen.trace.flow import index_checks, stores, unjoined
from popgen.trace.flow.plan import Plan
from popgen.trace.flow.regions import WHOLE_MODEL
from popgen.trace.locations import is_crash, located, raised_at
from popgen.trace.model import objects, records, structure
from popgen.trace.model.journal import Journal, generators
from popgen.trace.model.names import Names
from popgen.trace.places import Place
from popgen.trace.request import OUTPUT, Capture, Request, is_output
from popgen.trace.rewriting.functions import Functions
from popgen.trace.session import Session
from popgen.trace.sizes import text
from popgen.trace.sizes.int_or_tensor import IntOrTensor
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.sizes.unsized import Stretch
from popgen.trace.tensor import Traced
from popgen.trace.torchscript.routes import LateScripts

# An export that is past both gives up. Each further trace would join later, and so take longer.
_MANY_TRACES, _MANY_RERUNS = 16, 1500
_ENDLESS = 1000


class Findings:
    """What a trace that fails has learnt about other ways to try."""

    def __init__(self) -> None:
        self.was_asked_if_exporting = self.has_branched_on_size = False
        self.named = Naming()


def capture(request: Request, new_backend: Callable[[], Backend], findings: Findings | None = None) -> Capture:
    if is_tracing():
        raise TraceError("A model cannot start an export while it is being exported.")
    changing = set(map(id, request.trained or ()))
    findings, needs, scripts = findings or Findings(), Needs(), LateScripts(request.training)
    backend = new_backend()  # The first may compile C++, and the journal must not take that for the model's doing.
    names, journal = Names(), Journal()
    names.of_model(request.model)
    for module in (leaf for leaf in request.leaves if isinstance(leaf, torch.nn.Module)):
        names.visit(module, type(module).__name__)
    journal.watch(request.model, request.tree.form, *generators())
    journal.watch_pytorch()
    with Functions(_runtime) as functions:
        plan = Plan(functions, request.assumes_sizes)
        while True:
            tracer = Session(backend, plan, needs, request.differentiating)
            tracer.scripts = scripts
            tracer.weights.changing = changing
            tracer.naming = findings.named = Naming(request.opset, request.in_onnx_export, findings.named.was_asked)
            try:
                with inference(request.differentiating or needs.grad_mode):
                    return _Run(tracer, request, names, journal).capture()
            except Restart:
                pass
            except Exception as error:
                if not functions.wanted and not tracer.flow.signal:
                    explained = _explained(tracer, error)
                    raise explained from explained.__cause__
            finally:
                tracer.close()
                findings.was_asked_if_exporting = tracer.was_asked_if_exporting
                findings.has_branched_on_size = plan.has_branched_on_size
            functions.install()
            backend = new_backend()
            plan.traces += 1
            assert plan.traces < _ENDLESS, "the traces of one export learn nothing new"
            if plan.traces > _MANY_TRACES and plan.reruns > _MANY_RERUNS and plan.reasons:
                raise tracer.refuse(
                    f"popgen has traced this model {plan.traces} times without finding where to join its branches and "
                    f"loops. The last obstacle: {list(plan.reasons.values())[-1]}.",
                    "Remove that obstacle, or nest fewer branches and loops.",
                    Fix.BRANCH,
                    origin=next((one for one in reversed(tracer.origins) if one.file), None),
                )


def _runtime() -> ModuleType:
    from popgen.trace.python import runtime  # Many models need no rewriting.

    return runtime


def _explained(tracer: Session, error: Exception) -> PopgenError:
    if isinstance(tracer.failure, InternalError):
        return tracer.failure
    if tracer.unsupported.calls:
        return tracer.unsupported.error(complete=isinstance(error, _Incomplete))
    if tracer.failure:
        return tracer.failure
    if isinstance(error, PopgenError) and not isinstance(error, LoweringError):
        return error
    if is_crash(error):
        return InternalError.of(error)
    origin = raised_at(traceback.walk_tb(error.__traceback__), tracer.raised_in.get(error, ""))
    advice = "Check that the model runs on the example inputs in eager PyTorch."
    problem = located(origin, f"tracing stopped with {type(error).__name__}: {error}", advice)
    explained = TraceError(f"{problem}\n{Fix.RAISED.link}")
    explained.__cause__ = error
    return explained


class _Incomplete(Exception):
    """The model ran to its end, but not all of it is in the graph."""


class _Run:
    """One run of the model's own objects. All that it stores in them is undone."""

    def __init__(self, tracer: Session, request: Request, names: Names, journal: Journal) -> None:
        self._tracer, self._request = tracer, request
        self._names, self._journal = names.copy(), journal
        self._changes = cache(journal.changes)  # Computed once, so call it only after the model has ended.

    def capture(self) -> Capture:
        tracer, request = self._tracer, self._request
        tracer.outermost, tracer.exporting = sys._getframe(), request.exporting
        tracer.weights.taken.update([*(one.name for one in request.inputs), *request.output_names])
        tracer.watched = [] if request.watch else None
        if request.differentiating or tracer.autograd.history:
            tracer.set_differentiating(True)
        leaves = boundary.stand_ins(tracer, request)
        tracer.weights.add(self._names.tensors)
        try:
            for module in self._names.modules if request.training is not None else ():
                vars(module)["training"] = request.training
            with intercepting(tracer, self._path_of):
                return self._traced(leaves)
        finally:
            self._undo()

    def _path_of(self, module: torch.nn.Module) -> str:
        """A module that the model reaches only through a global is named after its class."""
        if id(module) not in self._names.paths:
            count = len(self._names.tensors)
            with eagerly():
                self._names.of_module(module, type(module).__name__)
            self._tracer.weights.add(self._names.tensors[count:])
        return self._names.paths[id(module)]

    def _traced(self, leaves: list[Any]) -> Capture:
        tracer, request = self._tracer, self._request
        inputs = {one.name: leaves[one.leaf].place for one in request.inputs if isinstance(leaves[one.leaf], Traced)}
        filled: dict[int, list[Any]] = {}
        args, kwargs = request.tree.fill(iter(leaves), filled)
        repeated = Journal()
        repeated.watch(*(one for copies in filled.values() if len(copies) > 1 for one in copies))
        roots = [request.model, args, kwargs] if WHOLE_MODEL in tracer.flow.plan.forking else None
        with tracer.watcher.journaling(self._journal), tracer.watcher.watching():
            result, rebound = tracer.flow.run(lambda: self._call(args, kwargs, inputs), WHOLE_MODEL, roots)
        tracer.flow.finish()
        if tracer.failure or tracer.unsupported.calls:
            raise _Incomplete
        if repeated.changes():
            problem = "The model changes an object that its arguments hold twice. Pass it once."
            raise TraceError(f"{problem}\n{Fix.ARGUMENTS.link}")
        results: list[Any] = []
        tree = structure.flatten(result, results)
        outputs = [boundary.output(tracer, leaf) for leaf in results if is_output(leaf)]
        updated = boundary.updated(tracer, request, inputs, self._names.changed_buffers(rebound))
        if request.trained is not None and tracer.has_evaluated and tracer.weights.note_changes(updated):
            raise Restart
        if not outputs and not updated:
            raise TraceError(
                f"The model returns no tensor, only a {type(result).__name__}, so its graph would be empty."
            )
        return self._finish(tree, results, outputs, updated)

    def _call(self, args: Any, kwargs: Any, inputs: dict[str, Place]) -> tuple[Any, dict[str, Any]]:
        """A copy of the model's result, which may lie in objects that will be restored, and its buffers."""
        result = self._request.model(*args, **kwargs)
        leaves: list[Any] = []
        try:
            tree = structure.flatten(result, leaves)
        except ValueError as error:
            raise TraceError(f"The model's result cannot be flattened: {error}.") from None
        for leaf in leaves:
            if leaf is not None and type(leaf) is not Traced:
                _require_returnable(leaf)
        # Whatever will be read for the outputs is read now, while a branch can still be joined later instead.
        places = [*inputs.values()] + [stored.place for stored in self._tracer.weights.stored if stored.named]
        for place in (*places, *(leaf.place for leaf in leaves if isinstance(leaf, Traced))):
            if place.memory.spoiled:
                place.memory.spoiled()
        return tree.build(iter(leaves)), self._names.buffers()

    def _finish(self, tree: structure.Tree, results: list[Any], outputs: list[Any], updated: dict[str, Any]) -> Capture:
        tracer, watched = self._tracer, self._tracer.watched or []
        names = boundary.output_names(tracer, self._request, tree, results)
        kept = frozen.new_weights(tracer, self._journal, changes := self._changes())
        extra = [*updated.values(), *(value for _, _, value in watched)]
        program = tracer.backend.finish([*outputs, *extra, *kept])
        program.origins = tracer.origins
        if tracer.flow.plan.carried:  # It has an entry for each loop.
            index_checks.drop_index_checks(program)
        tracer.naming.finish(program)
        frozen.report(tracer, program, changes, len(kept))
        program.output_names = [*names, *(f"{name}.updated" for name in updated)]
        program.output_names += [f"call.{index}" for index in range(len(watched))]
        with eagerly():
            tracer.weights.fill(program, set(updated))
        results = [OUTPUT if is_output(leaf) else leaf for leaf in results]
        dtypes = [TORCH_TYPES[value.dtype] for value in program.graph.outputs]
        state = {stored.name: stored.real for stored in tracer.weights.stored if stored.named}
        calls = [call[:2] for call in watched]
        keys, guesses, needs = tracer.weights.keys, tracer.flow.guesses, tracer.autograd.needs
        return Capture(program, tree, results, dtypes, list(updated), state, keys, calls, guesses, needs)

    def _undo(self) -> None:
        flow = self._tracer.flow
        is_last = not isinstance(sys.exception(), Restart) and not flow.plan.functions.wanted and not flow.signal
        changes = self._changes()
        if changes and is_last:
            stand_ins = (Traced, text.Text, unjoined.Unjoined, Stretch, IntOrTensor, *SYMBOLIC)
            changes = self._journal.own_changes(stand_ins, among=changes)
        states = stores.restore(self._journal, changes) if changes else {}
        self._tracer.weights.restore_classes()
        torch.set_default_dtype(self._tracer.default_dtype)
        if not is_last and any(type(x) is records.Position for x in states):
            flow.plan.functions.wanted.clear()
            flow.signal = None
            raise TraceError(
                "The model takes items from an iterator that was made before the export, and popgen must run it more "
                f"than once. Pass those items as arguments.\n{Fix.STATE.link}"
            )


def _require_returnable(leaf: Any) -> None:
    kind = type(unjoined.require_joined(leaf))
    if kind is IntOrTensor:
        leaf.give_up()
    if kind is text.Text or (kind in (set, frozenset, slice) and _holds_stand_in(leaf)):
        problem = f"The model returns a {'string' if kind is text.Text else kind.__name__}"
        raise TraceError(f"{problem} that differs from run to run. Return numbers and tensors.\n{Fix.TEXT.link}")


def _holds_stand_in(value: Any) -> bool:
    parts = (value.start, value.stop, value.step) if type(value) is slice else value
    return objects.holds(parts, (Traced, *SYMBOLIC))
