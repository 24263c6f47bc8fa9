"""`popgen export --folder`, on small random models."""

import json

import numpy
import onnx
import onnxruntime
import onnxruntime_genai as genai
import pytest
import torch
import transformers

from popgen.cli import main

SMALL = {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.3}
SMALL |= {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 64}
GROUPED = SMALL | {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 16}
WINDOWS = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
# The settings, and whether the cache can be shared.
DECODERS = {
    "LlamaForCausalLM": (GROUPED, True),
    "Gemma3ForCausalLM": (GROUPED | WINDOWS, True),
    "GPT2LMHeadModel": (SMALL, True),
    "MinistralForCausalLM": (GROUPED | WINDOWS | {"head_dim": 12}, False),
    "Qwen3ForCausalLM": (GROUPED, True),
    "Phi3ForCausalLM": (GROUPED, True),
    "MistralForCausalLM": (GROUPED | {"sliding_window": 5}, True),
    "MixtralForCausalLM": (GROUPED | {"num_local_experts": 4}, True),
    "CohereForCausalLM": (GROUPED, True),
    "GPTNeoXForCausalLM": (SMALL | {"intermediate_size": 96, "hidden_size": 256}, True),
    "GPTJForCausalLM": (SMALL | {"rotary_dim": 8}, True),
    "Gemma2ForCausalLM": (GROUPED | WINDOWS | {"attn_logit_softcapping": 1.0}, True),
    "FalconForCausalLM": (SMALL, True),
    "BloomForCausalLM": (SMALL, False),
}


def saved(folder, architecture, settings):
    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained(folder)
    return model


def status(checkpoint, folder, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["export", f"hf:{checkpoint}", "--folder", str(folder), *arguments])
    return exit.value.code


def served_tokens(folder, prompts, count):
    longest = max(map(len, prompts))
    parameters = genai.GeneratorParams(model := genai.Model(str(folder)))
    parameters.set_search_options(max_length=longest + count, min_length=longest + count, batch_size=len(prompts))
    generator = genai.Generator(model, parameters)
    generator.append_tokens(numpy.array([prompt + [0] * (longest - len(prompt)) for prompt in prompts], "int32"))
    while not generator.is_done():
        generator.generate_next_token()
    return [generator.get_sequence(row)[longest:].tolist() for row in range(len(prompts))]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sweep] * (index > 3)) for index, name in enumerate(DECODERS)]
)
def test_a_served_folder_gives_the_tokens_of_generate(name, tmp_path, capsys):
    settings, is_shared = DECODERS[name]
    model, folder = saved(tmp_path / "model", name, settings), tmp_path / "servé d"
    assert status(tmp_path / "model", folder, "--target", "onnxruntime", "--verify") == 0
    assert ("the cache is copied in each step" not in capsys.readouterr().out) == is_shared
    assert json.loads((folder / "genai_config.json").read_text())["search"]["past_present_share_buffer"] == is_shared
    graph = onnx.load(folder / "model.onnx").graph
    writers = {node.op_type for node in graph.node if any(name.startswith("present") for name in node.output)}
    assert (writers == {"GroupQueryAttention"}) == is_shared
    assert graph.output[0].type.tensor_type.shape.dim[1].dim_value == 1

    prompts = [[5, 6, 7, 8, 9, 10, 11], [12, 13, 14]]
    options = {"max_new_tokens": 12, "min_new_tokens": 12, "do_sample": False}
    expected = [model.generate(torch.tensor([one]), **options)[0, len(one) :].tolist() for one in prompts]
    assert served_tokens(folder, prompts, 12) == expected
    assert served_tokens(folder, prompts[1:], 12) == expected[1:]


def test_a_shared_cache_refuses_padding_on_the_left(tmp_path):
    saved(tmp_path / "model", "GPT2LMHeadModel", SMALL | {"num_hidden_layers": 1})
    assert status(tmp_path / "model", tmp_path / "out", "--target", "onnxruntime") == 0
    feeds = {f"past_key_values.0.{part}": numpy.zeros((1, 4, 8, 16), "float32") for part in ("key", "value")}
    feeds |= {"input_ids": numpy.array([[0, 4, 5]]), "attention_mask": numpy.array([[0, 1, 1]])}
    with pytest.raises(Exception, match="padded only on the right"):
        onnxruntime.InferenceSession(tmp_path / "out/model.onnx").run(None, feeds)


@pytest.fixture
def encoder(tmp_path):
    saved(folder := tmp_path / "model", "BertModel", SMALL | {"num_hidden_layers": 1, "intermediate_size": 8})
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat"]
    transformers.BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(folder)
    return folder


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_has_the_layout_of_the_hub_and_is_replaced_whole(encoder, tmp_path):
    out = tmp_path / "out"
    assert status(encoder, out, "--external-data") == 0
    assert "onnx/model.onnx_data" in contents(out)
    assert json.loads(contents(out)["config.json"])["transformers.js_config"]["use_external_data_format"] == {
        "model.onnx": True
    }
    assert status(encoder, out, "--verify") == 0
    assert sorted(contents(out)) == ["config.json", "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"]
    assert transformers.AutoTokenizer.from_pretrained(out)("a cat").input_ids == [2, 5, 6, 3]


def test_a_failed_export_leaves_the_earlier_folder(encoder, tmp_path, monkeypatch):
    out = tmp_path / "out"
    assert status(encoder, out) == 0
    before = contents(out)

    def fail(*_, **__):
        raise OSError("the disk is full")

    monkeypatch.setattr(transformers.BertTokenizer, "save_pretrained", fail)
    assert status(encoder, out, "--external-data") == 1
    assert contents(out) == before and sorted(path.name for path in tmp_path.iterdir()) == ["model", "out"]


def test_a_folder_that_is_not_an_export_is_never_replaced(encoder, tmp_path, capsys):
    (mine := tmp_path / "mine").mkdir()
    (mine / "notes.txt").write_text("keep")
    for folder, cause in [
        (mine, "popgen did not write"),
        (encoder, "this command reads"),
        (mine / "notes.txt", "a file"),
    ]:
        assert status(encoder, folder) == 1
        assert cause in capsys.readouterr().err
    assert contents(mine) == {"notes.txt": b"keep"}


def test_a_plain_folder_keeps_every_token_of_a_sliding_window(tmp_path, capsys):
    saved(tmp_path / "model", "MistralForCausalLM", GROUPED | {"sliding_window": 5, "num_hidden_layers": 1})
    assert status(tmp_path / "model", tmp_path / "out", "--verify") == 0
    assert "past_key_values.0.key: float32[batch_size, 2, past, 16]" in capsys.readouterr().out


BOTH = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24}
BOTH |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "vocab_size": 64, "init_std": 0.3}
BOTH |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
PAIRS = {
    "BartForConditionalGeneration": BOTH,
    "WhisperForConditionalGeneration": BOTH | {"num_mel_bins": 8, "max_source_positions": 10},
    "T5ForConditionalGeneration": {"vocab_size": 64, "d_model": 32, "d_kv": 8, "d_ff": 8, "num_layers": 2},
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sweep] * (index > 0)) for index, name in enumerate(PAIRS)]
)
def test_an_encoder_and_a_decoder_are_two_files(name, tmp_path):
    saved(tmp_path / "model", name, PAIRS[name])
    assert status(tmp_path / "model", tmp_path / "out", "--verify") == 0
    files = sorted(path.name for path in (tmp_path / "out/onnx").iterdir())
    assert files == ["decoder_model_merged.onnx", "encoder_model.onnx"]
    inputs = [port.name for port in onnx.load(tmp_path / "out/onnx" / files[0]).graph.input]
    layer = [f"past_key_values.1.{side}.{part}" for side in ("decoder", "encoder") for part in ("key", "value")]
    assert inputs[-5:] == [*layer, "use_cache_branch"]
