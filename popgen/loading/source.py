"""A model, with what its export needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from traceback import extract_tb
from typing import TYPE_CHECKING, Any

from popgen.errors import PopgenError

if TYPE_CHECKING:
    from popgen.exporting import ExportResult
    from popgen.ir.graph import Program


@dataclass
class Source:
    """`options` are keywords of `export`. `file` made the model.

    Where `model` only wraps the user's, `prefix` starts the names of all modules and weights, and `reference` verifies
    an export against the user's model. It is told `has_own_axes`: that no flag has changed the dynamic axes.
    `unshared` is told why the cache cannot be written in place, and gives what to export instead.
    """

    model: Any
    args: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    prefix: str = ""
    file: str = ""
    reference: Callable[[ExportResult, bool], float] | None = None
    has_own_axes: bool = True
    unshared: Callable[[str], Source] | None = None

    def unwrap_names(self, program: Program) -> None:
        """Give the weights and modules of the exported `model` the names that they have in the user's."""
        prefix = self.prefix
        program.weights = {name.removeprefix(prefix): weight for name, weight in program.weights.items()}
        program.origins = [one._replace(module=f"{one.module}.".removeprefix(prefix)[:-1]) for one in program.origins]


@contextmanager
def blamed(action: str, file: str = "") -> Iterator[None]:
    """Turn an error in foreign code into one message, which names the last line that ran in `file`."""
    try:
        yield
    except PopgenError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in extract_tb(error.__traceback__) if frame.filename == file]
        where = f"\n  {file}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""
        raise PopgenError(f"cannot {action}: {type(error).__name__}: {str(error).strip()}{where}") from error
