"""Decodes greedily on ONNX Runtime with an exported language model, and compares the tokens with `generate`.

popgen export hf:distilbert/distilgpt2 -o distilgpt2.onnx
python examples/greedy_decode.py distilgpt2.onnx
"""

import argparse

import numpy
import onnxruntime


def decode(session: onnxruntime.InferenceSession, prompt: list[int], count: int, end: int | None) -> list[int]:
    """The first run reads the prompt with an empty cache; each later run reads one token."""
    pasts = [port for port in session.get_inputs() if port.name.startswith("past_key_values.")]
    if not pasts:
        raise SystemExit("the model was exported without a key-value cache")
    cache = {port.name: numpy.zeros((1, port.shape[1], 0, port.shape[3]), numpy.float32) for port in pasts}
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    tokens, unread = list(prompt), prompt
    for _ in range(count):
        feeds = {"input_ids": numpy.array([unread]), "attention_mask": numpy.ones((1, len(tokens)), numpy.int64)}
        logits, *present = session.run(wanted, feeds | cache)
        cache = dict(zip(cache, present, strict=True))
        unread = [int(logits[0, -1].argmax())]
        tokens += unread
        if unread == [end]:
            break
    return tokens


def main() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", help="the exported model, in float32")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="the name that it was exported from")
    parser.add_argument("--prompt", default="A compiler is a program that")
    parser.add_argument("--tokens", type=int, default=30)
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(options.prompt, return_tensors="pt")
    session = onnxruntime.InferenceSession(options.file, providers=["CPUExecutionProvider"])
    tokens = decode(session, prompt.input_ids[0].tolist(), options.tokens, tokenizer.eos_token_id)
    print(tokenizer.decode(tokens))

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    expected = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)[0].tolist()
    if tokens != expected:
        raise SystemExit(f"`generate` gives other tokens: {tokenizer.decode(expected)!r}")
    print(f"\nAll {len(tokens)} tokens are those of `generate`.")


if __name__ == "__main__":
    main()
