"""Decides whether an export may replace a folder."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from popgen._files import resolved
from popgen.errors import PopgenError

# A folder is ours if this file has this key.
CONFIG, MARK = "config.json", "popgen_version"


def check_folder(folder: Path, inputs: Iterable[str | Path]) -> None:
    """The folder is replaced whole, so it must be new, empty or an earlier export, and hold nothing that is in use."""
    real = resolved(folder)
    if not os.path.isdir(real):
        if os.path.exists(real):
            raise PopgenError(f"cannot write the folder {folder}: a file has that name")
        return
    for read in [*inputs, os.curdir]:
        if os.path.exists(read) and Path(read).resolve().is_relative_to(real):
            what = "the current folder" if read == os.curdir else f"{read}, which this command reads"
            raise PopgenError(f"replacing {folder} would remove {what}")
    if any(real.iterdir()) and not _is_ours(real):
        raise PopgenError(
            f"{folder} holds files that popgen did not write, and would be replaced whole. "
            "Name a new or an empty folder."
        )


def _is_ours(folder: Path) -> bool:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(config, dict) and MARK in config
