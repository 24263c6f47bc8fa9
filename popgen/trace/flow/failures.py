"""Decides where an error goes: to a handler of the model's, or to the branch or the loop that is being tried."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import torch

from popgen.errors import InternalError, PopgenError
from popgen.trace.errors import Signal
from popgen.trace.flow import handlers
from popgen.trace.flow.exposure import Exposure
from popgen.trace.flow.plan import Plan
from popgen.trace.locations import TRANSLATED, is_crash
from popgen.trace.tracer import Tracer


def _modes() -> tuple[bool, torch.dtype, bool]:
    return torch.is_grad_enabled(), torch.get_default_dtype(), torch.is_autocast_enabled("cpu")


class Attempt:
    error: BaseException | None = None
    has_changed_mode: bool = False


class Failures(Exposure):
    def __init__(self, tracer: Tracer, plan: Plan) -> None:
        super().__init__(tracer, plan)
        self._is_own_work = False
        self._handling: set[int] = set()  # The functions that have an `except` clause.
        self._may_handle = False  # Whether one of those functions may be running. Most return soon.
        self._catches: dict[tuple[Any, ...], bool] = {}

    def on_call(self, frame: FrameType) -> bool:
        wants_more = super().on_call(frame)
        has_handlers = id(frame.f_code) in self._handling
        self._may_handle |= has_handlers
        return wants_more or has_handlers

    def on_first_call(self, code: CodeType) -> None:
        super().on_first_call(code)
        if handlers.has_handlers(code):
            self._handling.add(id(code))

    def catching_frame(self, *errors: type[BaseException]) -> FrameType | None:
        """The frame of the user's that would catch one of `errors`, if it were raised now."""
        managers, handling, outermost = self.tracer.watcher.managers, self._handling, self.tracer.outermost
        frame: FrameType | None = sys._getframe(1) if self._may_handle or managers else None
        is_any_running = False
        while frame is not None and frame is not outermost:
            # TorchScript's interpreter keeps the class of its own errors only.
            if frame.f_code.co_filename in TRANSLATED:
                errors = tuple(error if error is torch.jit.Error else RuntimeError for error in errors)
            if id(frame.f_code) in handling:
                is_any_running = True
                key = id(frame.f_code), frame.f_lasti, errors
                if key not in self._catches:
                    self._catches[key] = any(handlers.catches(frame, error) for error in errors)
                if self._catches[key]:
                    return frame
            if (
                managers
                and frame in managers
                and any(handlers.swallows(one, error) for one in managers[frame] for error in errors)
            ):
                return frame
            frame = frame.f_back
        self._may_handle &= is_any_running or frame is not outermost  # The stack of another thread shows nothing.
        return None

    def is_caught(self, *errors: type[BaseException]) -> bool:
        return not self.tracer.active and not self._is_own_work and self.catching_frame(*errors) is not None

    @contextmanager
    def uncaught(self) -> Iterator[None]:
        """For work of the tracer's own, which raises no error that an eager run would."""
        outer, self._is_own_work = self._is_own_work, True
        try:
            yield
        finally:
            self._is_own_work = outer

    @contextmanager
    def attempting(self) -> Iterator[Attempt]:
        """Run code whose failure need not end the trace. Its error, even one that it has caught, goes to the result."""
        tracer, attempt = self.tracer, Attempt()
        module, failure, unsupported = tracer.module, tracer.failure, len(tracer.unsupported.calls)
        modes = _modes()
        try:
            yield attempt
        except Signal:
            tracer.failure = failure
            raise
        except (Exception, SystemExit) as error:
            if is_crash(error):
                tracer.failure = InternalError.of(error)
            attempt.error = error
        if isinstance(tracer.failure, InternalError):
            raise tracer.failure
        if len(tracer.unsupported.calls) > unsupported:
            attempt.error = tracer.unsupported.error(complete=False)
        elif tracer.failure is not failure:
            attempt.error = tracer.failure
        if attempt.error:
            self.restart_if_wanted()
        attempt.has_changed_mode = _modes() != modes
        if attempt.has_changed_mode:
            torch.set_grad_enabled(modes[0])
            torch.set_default_dtype(modes[1])
            torch.set_autocast_enabled("cpu", modes[2])
        tracer.module, tracer.failure = module, failure
        del tracer.unsupported.calls[unsupported:]

    def resume(self, error: Exception) -> Exception:
        """An error of an attempt is to end the trace after all."""
        if isinstance(error, PopgenError):
            self.tracer.failure = self.tracer.failure or error
        return error
