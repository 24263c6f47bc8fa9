"""Keeps a command from writing over what it reads."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from popgen.errors import PopgenError


def check_output(output: Path | None, inputs: Iterable[str | Path]) -> None:
    for read in inputs:
        if output and os.path.isfile(output) and os.path.isfile(read) and output.samefile(read):
            raise PopgenError(f"the output would overwrite {read}, which this command reads")
