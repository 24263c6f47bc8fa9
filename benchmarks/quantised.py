"""Measures the size of a language model's file under `quantize=`, and how far its predictions move.

The divergence is the mean Kullback-Leibler divergence of the next token's distribution from the float32 model's, over
200 positions of a page of Python's manual. The file runs in a session of ONNX Runtime with its default settings.
"""

import argparse
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import onnxruntime
import torch
import transformers

import popgen

POSITIONS = [*range(32, 132), *range(1000, 1100)]


class Predictions(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(tokens, use_cache=False, logits_to_keep=torch.tensor(POSITIONS)).logits
        return logits[0].log_softmax(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--quantize", nargs="+", choices=["int8", "int4"], default=["int8", "int4"])
    options = parser.parse_args()

    text = " ".join(topics["execmodel"].split())
    tokens = transformers.AutoTokenizer.from_pretrained(options.model)(text, return_tensors="pt").input_ids
    tokens = tokens[:, : POSITIONS[-1] + 1]
    model = Predictions(transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")).eval()
    with torch.no_grad():
        want = model(tokens).double()
    print(f"float32: {4 * sum(weight.numel() for weight in model.parameters()) / 2**20:.1f} MiB of weights")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    for width in options.quantize:
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            popgen.export(model, (tokens,), path := Path(folder, "model.onnx"), quantize=width)
            seconds, size = time.process_time() - start, path.stat().st_size / 2**20
            (got,) = onnxruntime.InferenceSession(path, settings).run(None, {"tokens": tokens.numpy()})
        divergence = (want.exp() * (want - torch.from_numpy(got))).sum(-1).mean()
        print(f"{width}: {size:.1f} MiB, {divergence:.4f} nats, exported in {seconds:.1f} s of CPU time", flush=True)


if __name__ == "__main__":
    main()
