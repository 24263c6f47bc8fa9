"""Checks the keywords of `export`, and gives those of `torch.onnx.export` their meaning."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from popgen import passes
from popgen._fields import Fields
from popgen._files import check_path
from popgen._spelling import suggestion
from popgen.errors import PopgenError
from popgen.ir.graph import Program
from popgen.onnx_writer.wire import check_name
from popgen.trace.request import Capture

DEFAULT_OPSET = 20
_TORCH_RELEASES = ((2, 13), (2, 14))

_HONOURED = {
    "verbose": None,
    "dynamo": True,
    "optimize": True,
    "do_constant_folding": True,
    "export_params": True,
    "training": None,
    "artifacts_dir": ".",  # It only places the artifacts that are refused below.
}
# The value that asks for nothing, and what to do in place of any other.
_REFUSED: dict[str, tuple[Any, str]] = {
    "custom_translation_table": (False, "Write a spec for the operator, and pass its file in `specs`."),
    "custom_opsets": (False, "A `target` declares its own domains."),
    "report": (False, "Print the result for a summary; an error lists every unsupported operator."),
    "profile": (False, "Run the export under `cProfile`."),
    "dump_exported_program": (False, "popgen makes no ExportedProgram; `torch.export.save` writes one."),
    "keep_initializers_as_inputs": (False, "`export_params=False` makes the weights inputs."),
    "export_modules_as_functions": (False, "Each node records its module in its metadata."),
    "autograd_inlining": (True, "The `forward` of an autograd function is always traced."),
}
_OURS = (
    "kwargs input_names output_names dynamic_shapes dynamic_axes opset_version external_data verify check_assumptions "
    "control_flow grad specs target target_options assume_finite quantize"
)
_WEIGHT_FOLDING = ("fold_batch_norms", "fold_transposes")


class Settings(Fields):
    opset: int
    verbose: bool
    legacy: bool
    export_params: bool
    training: bool | None
    skipped_patterns: tuple[str, ...]
    optimize: bool


def torch_release() -> tuple[int, int]:
    major, minor = torch.__version__.split(".")[:2]
    return int(major), int(minor)


def settings(opset: int | None, given: Mapping[str, Any]) -> Settings:
    if torch_release() not in _TORCH_RELEASES:
        tested = " and ".join(f"{major}.{minor}" for major, minor in _TORCH_RELEASES)
        warnings.warn(f"popgen is tested on torch {tested}, not on {torch.__version__}.", stacklevel=1)
    for name, value in given.items():
        if name in _REFUSED and bool(value) is not _REFUSED[name][0]:
            raise PopgenError(f"`{name}={value!r}` is not supported. {_REFUSED[name][1]}")
        if name == "operator_export_type":
            if value is not None and getattr(value, "name", None) != "ONNX":
                raise PopgenError(
                    "`operator_export_type` must be ONNX. Pass `specs` or a `target` for other operators."
                )
        elif name not in _REFUSED and name not in _HONOURED:
            raise PopgenError(f"export has no keyword `{name}`.{suggestion(name, [*_HONOURED, *_OURS.split()])}")
    if opset is not None and type(opset) is not int:
        raise PopgenError(f"`opset_version` must be an integer, not {opset!r}.")
    chosen = _HONOURED | dict(given)
    legacy = not chosen["dynamo"]
    modes = {"EVAL": False, "TRAINING": True, "PRESERVE": None}
    mode = getattr(chosen["training"], "name", None) or ("EVAL" if legacy else "PRESERVE")
    if mode not in modes or not (chosen["training"] is None or hasattr(chosen["training"], "name")):
        raise PopgenError(f"`training` must be a `torch.onnx.TrainingMode`, not {chosen['training']!r}.")
    skipped = (
        tuple(passes.PATTERNS) if not chosen["optimize"] else () if chosen["do_constant_folding"] else _WEIGHT_FOLDING
    )
    opset = DEFAULT_OPSET if opset is None else opset
    verbose, export_params, optimize = (bool(chosen[name]) for name in ("verbose", "export_params", "optimize"))
    return Settings(opset, verbose, legacy, export_params, modes[mode], skipped, optimize)


def assumes_sizes(control_flow: Any) -> bool:
    if control_flow not in ("graph", "assume"):
        raise PopgenError(f'`control_flow` must be "graph" or "assume", not {control_flow!r}.')
    return bool(control_flow == "assume")


def call_arguments(args: Any, kwargs: Any, legacy: bool = False) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs)):
        raise PopgenError("`kwargs` must be a dict from the names of the model's parameters to their values.")
    args = () if args is None else tuple(args) if type(args) in (tuple, list) else (args,)
    # The TorchScript exporter takes a last dict as the keyword arguments.
    if legacy and not kwargs and args and type(args[-1]) is dict:
        return args[:-1], dict(args[-1])
    return args, dict(kwargs or {})


def names(keyword: str, given: Sequence[str] | None, taken: Sequence[str] = ()) -> list[str]:
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise PopgenError(f"`{keyword}` must be a list of names, not {given!r}.")
    listed = list(given)
    for position, name in enumerate(listed):
        if not isinstance(name, str) or not name:
            raise PopgenError(f"`{keyword}` holds {name!r}, which is not a name.")
        check_name(name, f"a name in `{keyword}`")
        if name in listed[:position] or name in taken:
            raise PopgenError(f"`{keyword}` uses `{name}`, which already names an input or an output.")
    return listed


def check_destination(f: Any) -> None:
    """Fail before the work of an export, where it plainly cannot be saved."""
    if f is None or hasattr(f, "write"):
        return
    if not isinstance(f, str | os.PathLike):
        raise PopgenError(f"`f` must be a path or a binary file, not a {type(f).__name__}.")
    check_path(f)
    if os.path.isdir(f):
        raise PopgenError(f"cannot write {f}: it is a folder")
    if not os.path.isdir(Path(f).parent):
        raise PopgenError(f"cannot write {f}: there is no folder {Path(f).parent}")


def check_axis_owners(dynamic_axes: Mapping[str, Any] | None, program: Program) -> None:
    """An output may be named in `dynamic_axes`, though its sizes follow from those of the inputs."""
    known = [*(value.name for value in program.graph.inputs), *program.output_names]
    for name in dynamic_axes or ():
        if name not in known:
            listed = ", ".join(f"`{one}`" for one in known)
            raise PopgenError(f"`dynamic_axes` names `{name}`, but the inputs and outputs are {listed}.")


def drop_parameters(captured: Capture) -> None:
    """A weight without data is written as an input."""
    for name in captured.state:
        captured.program.weights[name].array = None
