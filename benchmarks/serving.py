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

import numpy
import onnxruntime_genai as genai
from huggingface_hub import snapshot_download

TOKENS = 50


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


def milliseconds(generator: genai.Generator, tokens: numpy.ndarray) -> float:
    before = time.process_time()
    generator.append_tokens(tokens)
    generator.get_logits()
    return 1000 * (time.process_time() - before)


def timed(paths: dict[str, Path], length: int, repeats: int) -> dict[str, tuple[float, float]]:
    """The time of a prompt and of a token, for each folder."""
    models, generators = {name: loaded(path) for name, path in paths.items()}, {}
    tokens = numpy.random.default_rng(0).integers(5, 1000, length + TOKENS, numpy.int32)
    prompts, steps = ({name: [] for name in models} for _ in range(2))
    for name in [*models] * repeats:
        parameters = genai.GeneratorParams(models[name])
        parameters.set_search_options(max_length=len(tokens) + 1)
        generators[name] = genai.Generator(models[name], parameters)
        prompts[name].append(milliseconds(generators[name], tokens[:length]))
    for token in tokens[length:, None]:
        for name, generator in generators.items():
            steps[name].append(milliseconds(generator, token))
    return {name: (min(prompts[name]), statistics.median(steps[name])) for name in models}


def compare(paths: dict[str, Path], length: int, repeats: int) -> None:
    """The model that is loaded first can run the same kernels a tenth slower, so both orders count."""
    rounds = [timed(order, length, repeats) for order in (paths, dict(reversed(paths.items())))]
    for name, path in paths.items():
        prompt, step = numpy.mean([times[name] for times in rounds], 0)
        size = (path / "model.onnx.data").stat().st_size / 1e6
        print(f"{name}: a prompt of {length} {prompt:.1f} ms, a token {step:.1f} ms, {size:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "int4"], default=["fp32", "int4"])
    parser.add_argument("--prompt", nargs="+", type=int, default=[32, 1000], help="its lengths in tokens")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for precision in options.precisions:
        print(precision)
        with tempfile.TemporaryDirectory() as scratch:
            paths = folders(options.model, precision, Path(scratch))
            for length in options.prompt:
                compare(paths, length, options.repeats)


if __name__ == "__main__":
    main()
