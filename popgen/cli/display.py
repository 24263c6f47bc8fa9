"""What `popgen export` shows while it works, and when it is done."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from popgen.exporting import ExportResult


class Stages:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def start(self, title: str) -> None:
        for task in self._progress.task_ids:
            self._progress.remove_task(task)
        self._progress.add_task(title, total=None)

    def advance(self, done: int, total: int) -> None:
        self._progress.update(self._progress.task_ids[-1], completed=done, total=total)


@contextmanager
def stages() -> Iterator[Stages]:
    """A line on stderr that vanishes afterwards. Only a terminal gets it."""
    console = Console(stderr=True)
    title = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with progress if console.is_terminal else nullcontext():
        yield Stages(progress)


def _ports(ports: Iterable[tuple[str, str]]) -> list[str]:
    """Names that differ only in a number, as those of a cache's layers do, share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, kind in ports:
        groups.setdefault((re.sub(r"\.\d+\.", ".N.", name), kind), []).append(name)
    return [
        f"{names[0]}: {kind}" if len(names) == 1 else f"{pattern}: {kind} ({len(names)} of them)"
        for (pattern, kind), names in groups.items()
    ]


def summary(result: ExportResult, path: Path, size: int, further: dict[str, list[str]]) -> str:
    from popgen.exporting.summary import outline  # It imports torch.

    inputs, outputs, _, count = outline(result.program)
    sections = {
        "Inputs": _ports(inputs),
        "Outputs": _ports(outputs),
        "Assumptions": list(dict.fromkeys(map(str, result.assumptions))) or ["none"],
        "Control flow": list(map(str, result.control_flow)),
    }
    further = further | {"Notes": [*further.get("Notes", []), *result.notes]}
    lines = [f"Wrote {path}: {count} node{'s' * (count != 1)}, {decimal(size)}, {result._exported.format}"]
    for title, entries in (sections | further).items():
        lines += [f"{'' if index else title:13}{entry}" for index, entry in enumerate(entries)]
    return "\n".join(lines)
