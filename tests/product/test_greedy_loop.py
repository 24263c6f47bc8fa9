"""The decoder of examples/greedy_loop.py gives the tokens of `generate`, in eager PyTorch and as one file."""

import onnxruntime
import pytest
import torch
import transformers

from examples.greedy_loop import GreedyDecoder, decode, export


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 24, "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64}
    # With the usual small weights, the model would only repeat its last token.
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=None, initializer_range=0.5)
    model = transformers.GPT2LMHeadModel(config).eval()
    # A token that it really gives ends the text, so that some runs stop early.
    end = int(model.generate(torch.tensor([[1]]), max_new_tokens=5, do_sample=False)[0, -1])
    model.generation_config.eos_token_id = model.generation_config.pad_token_id = end
    return model


@pytest.fixture(scope="module")
def decoder(model):
    return GreedyDecoder(model, model.generation_config.eos_token_id)


@pytest.fixture(scope="module")
def cases(model):
    """Each has a prompt, a count, and the tokens of `generate`."""
    torch.manual_seed(1)
    found = []
    for length, count in [(1, 12), (3, 1), (3, 4), (5, 30), (9, 20), (2, 30), (14, 6), (4, 25)]:
        prompt = torch.randint(24, (1, length))
        options = {"attention_mask": torch.ones_like(prompt), "do_sample": False}
        found.append((prompt, count, model.generate(prompt, max_new_tokens=count, **options)[0].tolist()))
    stops_early = {len(tokens) < prompt.shape[1] + count for prompt, count, tokens in found}
    assert stops_early == {True, False}
    return [*found, (prompt, 0, prompt[0].tolist())]


def test_the_loop_gives_the_tokens_of_generate(decoder, cases):
    for prompt, count, tokens in cases:
        assert decoder(prompt, torch.tensor(count))[0].tolist() == tokens


def test_one_file_gives_the_tokens_of_generate(decoder, cases, tmp_path):
    export(decoder, file := str(tmp_path / "decoder.onnx"))
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    for prompt, count, tokens in cases:
        assert decode(session, prompt, count) == tokens
