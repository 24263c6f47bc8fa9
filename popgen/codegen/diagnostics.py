"""Errors in specs, each with its place."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from popgen.errors import SpecError


class Span(NamedTuple):
    """A stretch of one line. `line` counts from 1; `start` and `end` count characters from 0."""

    file: str
    line: int = 1
    start: int = 0
    end: int = 0
    text: str = ""


@dataclass(frozen=True, order=True)
class Diagnostic:
    span: Span
    message: str
    # A clash of types or arity, which shows only that a rule is not for some overload.
    is_misfit: bool = False
    is_warning: bool = False

    def __str__(self) -> str:
        span, file = self.span, self.span.file
        if Path(file).is_relative_to(Path.cwd()):
            file = os.path.relpath(file)
        head = f"{file}:{span.line}:{span.start + 1}: error: {self.message}"
        if not span.text.strip() or len(span.text) > 400:
            return head
        return f"{head}\n{span.text}\n{' ' * span.start}{'^' * max(span.end - span.start, 1)}"


class Rejected(Exception):
    """Abandons one unit of checking. With no diagnostics, the cause has been reported already."""

    def __init__(self, diagnostics: Iterable[Diagnostic] = ()) -> None:
        self.diagnostics = list(diagnostics)


def reject(span: Span, message: str, is_misfit: bool = False) -> Rejected:
    return Rejected([Diagnostic(span, message, is_misfit)])


def raise_all(diagnostics: Iterable[Diagnostic]) -> None:
    if ordered := sorted(set(diagnostics)):
        raise SpecError("\n".join(map(str, ordered)))
