"""Times an AdamW step on ONNX Runtime beside eager PyTorch, and compares their losses.

python benchmarks/training.py [--steps 20] [--threads 1] [MODEL…]
"""

import argparse
import statistics
import time

import torch
import transformers

import popgen


class Loss(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, data, labels):
        return self.model(data, labels=labels).loss


def gpt2(width, layers, length):
    sizes = {"vocab_size": 1000, "n_positions": length, "n_embd": width, "n_layer": layers, "n_head": 4}
    dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, use_cache=False, **sizes, **dropout)
    tokens = torch.randint(1000, (8, length))
    return transformers.GPT2LMHeadModel(config), (tokens, tokens.clone())


def resnet():
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64, 128], depths=[1, 1, 1])
    return transformers.ResNetForImageClassification(config), (torch.randn(16, 3, 64, 64), torch.randint(2, (16,)))


MODELS = {"gpt2-2x64": lambda: gpt2(64, 2, 32), "gpt2-4x256": lambda: gpt2(256, 4, 64), "resnet": resnet}


def measure(name, steps):
    torch.manual_seed(0)
    inner, batch = MODELS[name]()
    model = Loss(inner).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    step = popgen.export_training_step(model, batch, optimizer=optimizer)

    def eager(*batch):
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        optimizer.step()
        return loss

    # The two take turns, so that a change in the machine's load meets both.
    seconds, losses = {step: [], eager: []}, {step: [], eager: []}
    for run in [step, eager] * steps:
        start = time.perf_counter()
        losses[run].append(run(*batch).item())
        seconds[run].append(time.perf_counter() - start)
    ours, theirs = (statistics.median(seconds[run]) * 1000 for run in (step, eager))
    gap = max(abs(a - b) for a, b in zip(*losses.values(), strict=True))
    print(f"| {name} | {ours:.1f} | {theirs:.1f} | {losses[step][0]:.2f} to {losses[step][-1]:.2f} | {gap:.0e} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    transformers.logging.set_verbosity_error()
    print("| Model | ONNX Runtime, ms | Eager, ms | Loss | Largest gap |\n| --- | --- | --- | --- | --- |")
    for name in options.models:
        measure(name, options.steps)


if __name__ == "__main__":
    main()
