"""Finds out which calls PyTorch accepts, in another process, since some kernels crash on arguments that do not fit."""

from __future__ import annotations

import faulthandler
import os
import signal
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import torch

_SECONDS = 20


def _returns(call: Callable[[], object]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            call()
    except Exception:
        return False
    return True


def _answer(calls: Sequence[Callable[[], object]], pipe: int) -> NoReturn:
    """In the child, write a byte for each call."""
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        torch.set_num_threads(1)  # The parent's pool of threads does not exist here.
        silent = os.open(os.devnull, os.O_WRONLY)
        for stream in (1, 2):
            os.dup2(silent, stream)
        for call in calls:
            signal.alarm(_SECONDS)
            os.write(pipe, bytes([_returns(call)]))
    finally:
        os._exit(0)


def accepted(calls: Sequence[Callable[[], object]]) -> list[bool]:
    """Whether each call returns. One that raises, hangs or ends its process does not."""
    if not hasattr(os, "fork"):
        return list(map(_returns, calls))
    answers: list[bool] = []
    while len(answers) < len(calls):
        reading, writing = os.pipe()
        with warnings.catch_warnings(action="ignore"):  # Python and JAX warn of threads that the child never uses.
            child = os.fork()
        if not child:
            _answer(calls[len(answers) :], writing)
        os.close(writing)
        with open(reading, "rb") as pipe:
            answers += map(bool, pipe.read())
        os.waitpid(child, 0)
        answers.append(False)  # For the call that ended the child, if one did.
    return answers[: len(calls)]
