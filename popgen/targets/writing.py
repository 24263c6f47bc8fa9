"""Saves a converted program with its target's writer."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING

from popgen import _files, onnx_writer
from popgen.errors import PopgenError
from popgen.passes.dead import remove_dead
from popgen.passes.rewriting import Conversion, Target
from popgen.passes.rewriting.references import Rewiring

if TYPE_CHECKING:
    from popgen.targets.graph import Graph


def graph_of(conversion: Conversion, external_data: bool | None = None) -> Graph:
    from popgen.targets.graph import view_of  # The writer of ONNX needs no view.

    return view_of(conversion.program, conversion.opset, {**conversion.options, "external_data": external_data})


def convert(conversion: Conversion) -> None:
    """Take the program through its target's steps, and let the target refuse what it cannot write."""

    def rewire(step: Rewiring) -> None:
        from popgen.targets.wiring import Wiring

        remove_dead(conversion.program)
        step(graph_of(conversion), Wiring(conversion.program))
        remove_dead(conversion.program)

    conversion.run(rewire)
    if conversion.target.check:
        conversion.target.check(graph_of(conversion))


def require_writer(target: Target) -> None:
    if target.writer is None:
        raise PopgenError(f"The target `{target.name}` has no `writer` in its target.yaml, so it cannot be saved.")


def save(
    conversion: Conversion,
    f: str | os.PathLike[str] | IO[bytes],
    external_data: bool | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> None:
    """`progress` is told the bytes written so far, and their total."""
    target = conversion.target
    if target.writes_onnx:
        onnx_writer.save(conversion.program, f, conversion.opset, external_data, progress)
        return
    require_writer(target)

    def write(path: Path) -> None:
        assert target.writer
        target.writer(graph_of(conversion, external_data), path)
        if not path.exists():
            raise PopgenError(f"The writer of the target `{target.name}` did not write the file that it was given.")
        if progress:
            size = sum(file.stat().st_size for file in path.parent.rglob("*") if file.is_file())
            progress(size, size)

    if isinstance(f, str | os.PathLike) and not _files.is_stream(Path(f)):
        _files.write_together(Path(f), write)
        return
    with _files.scratch() as folder:
        write(path := folder / f"model{target.suffix}")
        if path.is_dir() or len(os.listdir(folder)) > 1:
            raise PopgenError(f"The target `{target.name}` writes several files here, so it needs a path to save to.")
        with path.open("rb") as source:
            if isinstance(f, str | os.PathLike):
                _files.write_file(Path(f), _files.Content(iter(lambda: source.read(1 << 20), b""), 0))
            else:
                shutil.copyfileobj(source, f)
