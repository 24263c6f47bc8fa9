"""Times a language model in onnxruntime-genai, from popgen's folder and from that of the runtime's own builder.

The folders take turns. The fastest prompt and the median token count. Run it as `python -m benchmarks.serving`.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy
import onnxruntime_genai as genai
import torch
import transformers
from huggingface_hub import snapshot_download

TOKENS = 100


def folders(name: str, precision: str, scratch: Path) -> dict[str, Path]:
    ours, theirs = scratch / "popgen", scratch / "builder"
    checkpoint = snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    export = ["popgen", "export", f"hf:{checkpoint}", "--folder", ours, "--target", "onnxruntime"]
    build = ["onnxruntime_genai.models.builder", "-i", checkpoint, "-o", theirs, "-c", scratch / "cache", "-e", "cpu"]
    export += ["--quantize", "int4"] if precision == "int4" else []
    for command in (export, [*build, "-p", precision, "--extra_options", "hf_token=false"]):
        subprocess.run([sys.executable, "-m", *command], check=True, stdout=subprocess.DEVNULL)
    return {"popgen": ours, "builder": theirs}


def loaded(folder: Path) -> genai.Model:
    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}))
    return genai.Model(config)


def fed(generator: genai.Generator, tokens: torch.Tensor) -> tuple[float, torch.Tensor]:
    """The milliseconds that `tokens` take, and the log-probabilities of the next."""
    before = time.process_time()
    generator.append_tokens(tokens.int().numpy())
    logits = generator.get_logits()
    return 1000 * (time.process_time() - before), torch.tensor(logits)[0, -1].double().log_softmax(-1)


def measured(paths: dict[str, Path], tokens: torch.Tensor, want: torch.Tensor, repeats: int) -> dict[str, list[float]]:
    """The time of a prompt and of a token, and the divergence from `want`, which has a row for each last token."""
    models, generators = {name: loaded(path) for name, path in paths.items()}, {}
    prompts, steps, gaps = ({name: [] for name in models} for _ in range(3))
    for name in [*models] * repeats:
        parameters = genai.GeneratorParams(models[name])
        parameters.set_search_options(max_length=len(tokens) + 1)
        generators[name] = genai.Generator(models[name], parameters)
        prompts[name].append(fed(generators[name], tokens[:-TOKENS])[0])
    for token, row in zip(tokens[-TOKENS:, None], want, strict=True):
        for name, generator in generators.items():
            milliseconds, got = fed(generator, token)
            steps[name].append(milliseconds)
            gaps[name].append(float(row.exp() @ (row - got)))
    return {name: [min(prompts[name]), statistics.median(steps[name]), statistics.mean(gaps[name])] for name in models}


@torch.no_grad()
def compare(paths: dict[str, Path], model: torch.nn.Module, tokens: torch.Tensor, repeats: int) -> None:
    """The folder that is loaded first can run the same kernels a tenth slower, so both orders count."""
    want = model(tokens[None], logits_to_keep=TOKENS).logits[0].double().log_softmax(-1)
    rounds = [measured(order, tokens, want, repeats) for order in (paths, dict(reversed(paths.items())))]
    for name, path in paths.items():
        prompt, step, gap = numpy.mean([figures[name] for figures in rounds], 0)
        size = (path / "model.onnx.data").stat().st_size / 1e6
        times = f"a prompt of {len(tokens) - TOKENS} {prompt:.1f} ms, a token {step:.1f} ms"
        print(f"{name}: {times}, {gap:.2g} nats, {size:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "int4"], default=["fp32", "int4"])
    parser.add_argument("--prompt", nargs="+", type=int, default=[32, 1000], help="its lengths in tokens")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    text = " ".join(topics["execmodel"].split())
    tokens = transformers.AutoTokenizer.from_pretrained(options.model)(text, return_tensors="pt").input_ids[0]
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    for precision in options.precisions:
        print(precision)
        with tempfile.TemporaryDirectory() as scratch:
            paths = folders(options.model, precision, Path(scratch))
            for length in options.prompt:
                compare(paths, model, tokens[: length + TOKENS], options.repeats)


if __name__ == "__main__":
    main()
