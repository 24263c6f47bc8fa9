"""Loads a `transformers` checkpoint by its name on the hub, or from a folder."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

import transformers

from popgen.errors import PopgenError
from popgen.loading.source import blamed


def load(name: str, architecture: str, dtype: str, revision: str, subfolder: str) -> tuple[Any, list[str]]:
    """The model, and notes on where it differs from the checkpoint."""
    _check_place(name, revision, subfolder)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    place: dict[str, Any] = {"revision": revision or "main", "subfolder": subfolder, "trust_remote_code": False}
    with blamed(f"load hf:{name}"):
        config = transformers.AutoConfig.from_pretrained(name, **place)
        kind: Any = getattr(transformers, architecture or _stored_class(config), None)
        if not hasattr(kind, "from_pretrained"):
            raise PopgenError(f"transformers has no architecture `{architecture}`")
        model, report = kind.from_pretrained(name, dtype=dtype, output_loading_info=True, **place)
    notes = []
    if missing := report["missing_keys"]:
        notes.append(f"weights that the checkpoint lacks are random: {_some(missing)}")
    if unused := report["unexpected_keys"]:
        notes.append(
            f"weights that {type(model).__name__} does not use are left out: {_some(unused)}; "
            "--architecture chooses another class"
        )
    return model.eval(), notes


def _check_place(name: str, revision: str, subfolder: str) -> None:
    is_local = name.startswith((".", os.sep)) or os.path.isdir(name)  # No name on the hub starts so.
    if is_local and not os.path.exists(folder := os.path.join(name, subfolder) if subfolder else name):
        raise PopgenError(f"there is no folder {folder}")
    if is_local and revision:  # `transformers` would ignore it.
        raise PopgenError(f"--revision is for a model on the hub, but {name} is a folder")


def _stored_class(config: Any) -> str:
    """`AutoModel` has no head, so it cannot stand in for a class that `transformers` lacks."""
    stored: list[str] = config.architectures or ["AutoModel"]
    if known := [one for one in stored if hasattr(transformers, one)]:
        return known[0]
    family = type(config).__name__.removesuffix("Config")
    fitting = [
        one
        for one in dir(transformers)
        if one in (f"{family}Model", f"{family}LMHeadModel") or one.startswith(f"{family}For")
    ]
    raise PopgenError(
        f"the checkpoint was saved from the class `{stored[0]}`, which transformers {transformers.__version__} does "
        "not have, and popgen runs no code from a checkpoint.\n"
        f"Name a class that fits its weights with --architecture ({', '.join(fitting) or 'AutoModel'}), "
        "or load the model yourself and give it as `file.py:function`."
    )


def _some(names: Collection[str]) -> str:
    return min(names) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
