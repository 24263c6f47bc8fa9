"""`hf:` models, small and random, from a folder."""

import runpy
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pytest
import torch
import transformers

from popgen.cli import main
from popgen.loading import hub

BLOCKS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BOTH = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24}
BOTH |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_start_token_id": 1} | TOKENS
CONFIGS = {
    "BertForMaskedLM": BLOCKS | TOKENS,
    "GPT2LMHeadModel": BLOCKS | TOKENS | {"initializer_range": 0.5},
    "LlamaForCausalLM": BLOCKS | TOKENS | {"num_key_value_heads": 1, "initializer_range": 0.5},
    "BartForConditionalGeneration": BOTH | {"init_std": 0.5},
    "WhisperForConditionalGeneration": BOTH | {"num_mel_bins": 8, "max_source_positions": 10},
    "ViTForImageClassification": BLOCKS | {"image_size": 16, "patch_size": 8},
}


def exported(folder: Path, architecture: str, *arguments: str):
    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**CONFIGS[architecture])).eval()
    model.save_pretrained(folder)
    with pytest.raises(SystemExit) as exit:
        main(["export", f"hf:{folder}", "-o", str(folder / "m.onnx"), *arguments])
    assert exit.value.code == 0
    return model, onnxruntime.InferenceSession(folder / "m.onnx")


@pytest.mark.parametrize(
    ("architecture", "shape"),
    [
        ("BertForMaskedLM", ["batch", "sequence"]),
        ("WhisperForConditionalGeneration", ["batch", 8, 20]),
        ("ViTForImageClassification", ["batch", 3, 16, 16]),
    ],
)
def test_sizes_are_dynamic_and_weights_keep_their_names(tmp_path, architecture, shape):
    model, session = exported(tmp_path, architecture, "--verify")
    assert (session.get_inputs()[0].shape, session.get_outputs()[0].name) == (shape, "logits")
    stored = {tensor.name for tensor in onnx.load(tmp_path / "m.onnx").graph.initializer}
    assert {name for name in model.state_dict() if name.endswith("bias") and "layer" in name} <= stored


@pytest.mark.parametrize("architecture", ["GPT2LMHeadModel", "LlamaForCausalLM"])
def test_the_example_decodes_as_generate_does(tmp_path, architecture):
    model, session = exported(tmp_path, architecture, "--verify")
    decode = runpy.run_path(Path(__file__).parents[2] / "examples" / "greedy_decode.py")["decode"]
    expected = model.generate(torch.tensor([[5, 9, 4]]), max_new_tokens=8, do_sample=False)
    assert decode(session, [5, 9, 4], 8, 2) == expected[0].tolist()


def test_a_weight_that_the_checkpoint_lacks_is_named(tmp_path):
    model = transformers.BertModel(transformers.BertConfig(**BLOCKS, **TOKENS))
    model.save_pretrained(tmp_path)
    assert not hub.load(str(tmp_path)).notes
    model.pooler = None
    model.save_pretrained(tmp_path)
    (note,) = hub.load(str(tmp_path)).notes
    assert note.endswith("are random: pooler.dense.bias and 1 more")


def test_the_decoder_goes_on_from_the_whole_models_first_step(tmp_path):
    model, whole = exported(tmp_path, "BartForConditionalGeneration")
    _, decoder = exported(tmp_path, "BartForConditionalGeneration", "--decoder")
    source, target = numpy.array([[5, 9, 4, 7]]), numpy.array([[1, 8, 3]])
    feeds = {"input_ids": source, "attention_mask": numpy.ones_like(source), "decoder_input_ids": target[:, :2]}
    feeds |= {f"past_key_values.0.{name}": numpy.zeros((1, 2, 0, 8), "float32") for name in ("key", "value")}
    names = [port.name.replace("present", "past_key_values") for port in whole.get_outputs()]
    feeds |= dict(zip(names, whole.run(None, feeds), strict=True)) | {"decoder_input_ids": target[:, 2:]}
    (logits,) = decoder.run(["logits"], {port.name: feeds[port.name] for port in decoder.get_inputs()})
    expected = model(torch.tensor(source), decoder_input_ids=torch.tensor(target)).logits[:, 2:]
    numpy.testing.assert_allclose(logits, expected.detach(), atol=1e-4)


def test_the_cache_can_be_left_out(tmp_path):
    _, session = exported(tmp_path, "GPT2LMHeadModel", "--no-cache")
    assert [port.name for port in session.get_inputs()] == ["input_ids", "attention_mask"]
