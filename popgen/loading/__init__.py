"""Finds the model that a name on the command line stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from popgen._extras import require
from popgen.errors import PopgenError
from popgen.loading.source import Source

if TYPE_CHECKING:
    from popgen.loading.hub.folder import Folder

__all__ = ["Source", "load", "load_for_folder"]


def load(name: str, inputs: Sequence[str] = (), **hub_options: Any) -> Source:
    """`name` is `file.py:function`, a `.pt` or `.pt2` file, or `hf:NAME`. Only the last takes options."""
    is_torchscript = name.lower().endswith((".pt", ".pth", ".ts", ".jit", ".torchscript")) and name[:3] != "hf:"
    if inputs and not is_torchscript:
        raise PopgenError("--input is only for TorchScript files")
    if name.startswith("hf:"):
        require("transformers", "An `hf:` model")
        from popgen.loading import hub

        return hub.load(name.removeprefix("hf:"), **hub_options)
    if hub_options:
        raise PopgenError(f"--{next(iter(hub_options)).replace('_', '-')} is only for `hf:` models")
    from popgen.loading import files  # It imports generated code, which `popgen test` is yet to write.

    if is_torchscript:
        return files.load_torchscript(name, inputs)
    if name.endswith(".pt2"):
        return files.load_archive(name)
    file, _, function = name.rpartition(":")
    if not file.endswith(".py") or not function:
        raise PopgenError(f"`{name}` names no model: give `file.py:function`, a `.pt` or `.pt2` file, or `hf:NAME`")
    return files.load_function(file, function)


def load_for_folder(name: str, serves: bool, **hub_options: Any) -> tuple[dict[str, Source], Folder]:
    """What to export for each file of the folder. With `serves`, a causal model is laid out for onnxruntime-genai."""
    if not name.startswith("hf:"):
        raise PopgenError("--folder is only for `hf:` models, which have a configuration and a tokenizer")
    require("transformers", "An `hf:` model")
    from popgen.loading import hub

    return hub.load_for_folder(name.removeprefix("hf:"), serves, **hub_options)
