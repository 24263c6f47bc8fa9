"""Exports a whole greedy decoder, written as a plain `while` loop, and compares its tokens with `generate`.

python examples/greedy_loop.py distilgpt2.onnx

The file holds the loop and the key-value cache, so one run of it turns a prompt into all the tokens.
"""

import argparse

import onnxruntime
import torch

import popgen


class GreedyDecoder(torch.nn.Module):
    """Adds the likeliest token to one prompt, until that is the token `end` or `count` tokens have been added."""

    def __init__(self, model: torch.nn.Module, end: int) -> None:
        super().__init__()
        self.model, self.end = model, end

    def forward(self, prompt: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
        tokens, unread, cache = prompt, prompt, None
        while tokens.shape[1] < prompt.shape[1] + count:
            # GPT-2's second argument is the cache, whose name depends on the release of transformers.
            output = self.model(unread, cache, use_cache=True)
            cache = output.past_key_values
            unread = output.logits[:, -1:].argmax(-1)
            tokens = torch.cat([tokens, unread], dim=1)
            if unread == self.end:
                break
        return tokens


def export(decoder: GreedyDecoder, file: str) -> popgen.ExportResult:
    example = (torch.tensor([[1, 2, 3]]), torch.tensor(4))
    return popgen.export(decoder.eval(), example, file, dynamic_shapes=({1: "length"}, None))


def decode(session: onnxruntime.InferenceSession, prompt: torch.Tensor, count: int) -> list[int]:
    (tokens,) = session.run(None, {"prompt": prompt.numpy(), "count": torch.tensor(count).numpy()})
    return tokens[0].tolist()


def main() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", help="where to write the exported decoder")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a model of GPT-2's architecture")
    parser.add_argument("--prompt", default="A compiler is a program that")
    parser.add_argument("--tokens", type=int, default=30)
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    export(GreedyDecoder(model, tokenizer.eos_token_id), options.file)

    prompt = tokenizer(options.prompt, return_tensors="pt")
    session = onnxruntime.InferenceSession(options.file, providers=["CPUExecutionProvider"])
    tokens = decode(session, prompt.input_ids, options.tokens)
    print(tokenizer.decode(tokens))

    expected = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)[0].tolist()
    if tokens != expected:
        raise SystemExit(f"`generate` gives other tokens: {tokenizer.decode(expected)!r}")
    print(f"\nAll {len(tokens)} tokens are those of `generate`.")


if __name__ == "__main__":
    main()
