"""Runs ONNX Runtime's own tools on files of the `onnx` target, beside those of `torch.onnx.export(dynamo=False)`.

It prints the fused operators that each tool leaves, and fails where popgen's file gets fewer or gives other numbers.
"""

from __future__ import annotations

import argparse
import contextlib
import logging
import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy
import onnx
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quant_pre_process
from onnxruntime.transformers.optimizer import optimize_model

import popgen

HEADS, WIDTH = 4, 64
SIZES = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "intermediate_size": 96}
# The class of each model, and the optimiser's name for its kind.
MODELS = {"bert": ("BertModel", "bert"), "vit": ("ViTModel", "vit"), "llama": ("LlamaModel", "gpt2")}
STANDARD_FUSIONS = ("LayerNormalization", "SimplifiedLayerNormalization", "Gelu")


class Hidden(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: torch.Tensor, attention_mask: torch.Tensor | None = None) -> torch.Tensor:
        masks = {} if attention_mask is None else {"attention_mask": attention_mask}
        hidden: torch.Tensor = self.inner(x, **masks).last_hidden_state
        return hidden


def built(name: str, attention: str, layers: int) -> Hidden:
    torch.manual_seed(0)
    kind = getattr(transformers, MODELS[name][0])
    own = {"image_size": 32, "patch_size": 8} if name == "vit" else {"vocab_size": 99, "use_cache": False}
    config = kind.config_class(num_hidden_layers=layers, attn_implementation=attention, **SIZES, **own)
    model = Hidden(kind(config)).eval()
    with torch.no_grad():
        for weight in model.parameters():  # Equal weights would be merged, and small ones would hide a wrong fusion.
            weight.add_(torch.randn_like(weight), alpha=0.1)
    return model


def inputs(name: str, batch: int, length: int) -> dict[str, torch.Tensor]:
    if name == "vit":
        return {"pixel_values": torch.randn(batch, 3, 32, 32)}
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, length // 2 :] = 0
    return {"input_ids": torch.randint(99, (batch, length)), "attention_mask": mask}


def export(exporter: str, name: str, model: Hidden, path: Path) -> None:
    given = inputs(name, 2, 9)
    axes = {key: {0: "batch"} if name == "vit" else {0: "batch", 1: "sequence"} for key in given}
    args, names = tuple(given.values()), list(given)
    if exporter == "popgen":
        popgen.export(model, args, path, input_names=names, dynamic_axes=axes, target="onnx")
    else:
        torch.onnx.export(model, args, path, input_names=names, dynamic_axes=axes, dynamo=False)


def preprocessed(name: str, source: Path, result: Path) -> None:
    quant_pre_process(source, result)


def optimised(name: str, source: Path, result: Path) -> None:
    optimize_model(str(source), MODELS[name][1], HEADS, WIDTH).save_model_to_file(str(result))


TOOLS: dict[str, Callable[[str, Path, Path], None]] = {"quant_pre_process": preprocessed, "optimizer": optimised}


def outcome(tool: str, name: str, model: Hidden, source: Path) -> Counter[str] | str:
    """The fused operators in the tool's result, or what went wrong."""
    result, given = source.with_suffix(f".{tool}.onnx"), inputs(name, 3, 14)
    try:
        TOOLS[tool](name, source, result)
        (got,) = onnxruntime.InferenceSession(result).run(None, {key: x.numpy() for key, x in given.items()})
    except Exception as error:
        return f"fails: {type(error).__name__} {str(error)[:80]}"
    with torch.no_grad():
        if not numpy.allclose(got, model(*given.values()).numpy(), atol=5e-3):
            return "gives other numbers"
    nodes = onnx.load(result).graph.node
    return Counter(node.op_type for node in nodes if node.domain or node.op_type in STANDARD_FUSIONS)


def falls_short(ours: Counter[str] | str, theirs: Counter[str] | str) -> bool:
    """A standard operator that is fused into a larger one is no loss."""
    if isinstance(ours, str) or isinstance(theirs, str):
        return isinstance(ours, str)
    wanted = Counter({op: count for op, count in theirs.items() if op not in STANDARD_FUSIONS})
    return bool(wanted - ours) or ours.total() < theirs.total()


def described(found: Counter[str] | str) -> str:
    return found if isinstance(found, str) else ", ".join(f"{n} {op}" for op, n in sorted(found.items())) or "nothing"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", help="a regular expression for rows such as `bert-eager`")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--keep", type=lambda text: Path(text).resolve(), help="a folder to keep the files in")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    logging.disable(logging.CRITICAL)
    onnxruntime.set_default_logger_severity(4)
    rows = [(name, how) for name in MODELS for how in ("eager", "sdpa") if re.search(options.rows, f"{name}-{how}")]
    behind = 0
    # A tool that fails leaves files in the working folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, attention in rows:
            model, folder = built(name, attention, options.layers), options.keep or Path(scratch)
            files = {exporter: folder / f"{name}-{attention}-{exporter}.onnx" for exporter in ("popgen", "legacy")}
            for exporter, path in files.items():
                export(exporter, name, model, path)
            for tool in TOOLS:
                ours, theirs = (outcome(tool, name, model, path) for path in files.values())
                behind += (is_behind := falls_short(ours, theirs))
                print(f"{name}-{attention}, {tool}{': BEHIND' if is_behind else ''}")
                print(f"  popgen: {described(ours)}\n  legacy: {described(theirs)}", flush=True)
    return int(behind > 0)


if __name__ == "__main__":
    raise SystemExit(main())
