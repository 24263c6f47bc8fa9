"""`hf:` models, small and random, from a folder."""

import copy
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pytest
import torch
import transformers

from popgen.cli import main
from popgen.loading import hub
from popgen.loading.hub import rope

BLOCKS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BOTH = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24}
BOTH |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_start_token_id": 1} | TOKENS
GROUPED = BLOCKS | TOKENS | {"num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.5}
DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 4.0}
CONFIGS = {
    "BertForMaskedLM": BLOCKS | TOKENS,
    "GPT2LMHeadModel": BLOCKS | TOKENS | {"initializer_range": 0.5},
    **dict.fromkeys(["LlamaForCausalLM", "MistralForCausalLM", "Gemma2ForCausalLM", "Phi3ForCausalLM"], GROUPED),
    "RobertaForCausalLM": BLOCKS | TOKENS | {"is_decoder": True, "type_vocab_size": 1},
    "BartForConditionalGeneration": BOTH | {"init_std": 0.5},
    "WhisperForConditionalGeneration": BOTH | {"num_mel_bins": 8, "max_source_positions": 10},
    "ViTForImageClassification": BLOCKS | {"image_size": 16, "patch_size": 8},
}


def saved(folder, architecture, **settings):
    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**copy.deepcopy(CONFIGS[architecture] | settings))).eval()
    model.save_pretrained(folder)
    return model


def status(folder, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["export", f"hf:{folder}", "-o", str(folder / "m.onnx"), *arguments])
    return exit.value.code


def exported(folder, architecture, *arguments, **settings):
    model = saved(folder, architecture, **settings)
    assert status(folder, *arguments) == 0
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
    model, whole = exported(tmp_path, "BartForConditionalGeneration", "--verify")
    _, decoder = exported(tmp_path, "BartForConditionalGeneration", "--decoder", "--verify")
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


def empty_cache(session, batch):
    ports = [port for port in session.get_inputs() if port.name.startswith("past_key_values")]
    return {port.name: numpy.zeros((batch, port.shape[1], 0, port.shape[3]), "float32") for port in ports}


def stepped(session, tokens, mask, cache):
    """The logits, and the cache for the next step."""
    feeds = {"input_ids": tokens.numpy(), "attention_mask": mask.numpy()}
    logits, *present = session.run(None, feeds | cache)
    return logits, dict(zip(cache, present, strict=True))


@pytest.mark.parametrize(
    ("architecture", "settings", "lengths"),
    [
        ("MistralForCausalLM", {"sliding_window": 5}, [4]),
        ("Gemma2ForCausalLM", {"sliding_window": 5, "num_hidden_layers": 2}, [4, 12]),
        ("LlamaForCausalLM", {"max_position_embeddings": 6, "rope_scaling": DYNAMIC_ROPE}, [12]),
    ],
)
def test_a_padded_batch_follows_generate_past_a_window_or_a_trained_length(tmp_path, architecture, settings, lengths):
    model, session = exported(tmp_path, architecture, "--verify", **settings)
    prompt = torch.tensor([[5, 9, 4], [0, 7, 8]])
    options = {"output_logits": True, "return_dict_in_generate": True, "do_sample": False, "eos_token_id": None}
    made = model.generate(prompt, attention_mask=(prompt != 0).long(), max_new_tokens=10, **options)
    mask, cache, start = torch.ones_like(made.sequences), empty_cache(session, 2), 0
    mask[1, 0] = 0
    for end, expected in enumerate(made.logits, 3):
        logits, cache = stepped(session, made.sequences[:, start:end], mask[:, :end], cache)
        numpy.testing.assert_allclose(logits[:, -1], expected, atol=1e-4)
        start = end
    assert [tensor.shape[2] for tensor in cache.values()][::2] == lengths


def test_a_windows_cache_of_the_wrong_length_fails(tmp_path):
    _, session = exported(tmp_path, "MistralForCausalLM", sliding_window=5)
    tokens = torch.ones(1, 9, dtype=torch.int64)
    with pytest.raises(Exception, match="last_4"):
        stepped(session, tokens[:, :1], tokens, empty_cache(session, 1))


def test_long_rope_switches_at_its_length_and_verifying_leaves_its_buffer_alone(tmp_path):
    scaling = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0, 3.0, 4.0, 5.0]}
    lengths = {"max_position_embeddings": 64, "original_max_position_embeddings": 16}
    model, session = exported(tmp_path, "Phi3ForCausalLM", "--verify", rope_scaling=scaling, **lengths)
    for tokens in (torch.arange(3, 19)[None], torch.arange(3, 20)[None]):
        logits, _ = stepped(session, tokens, torch.ones_like(tokens), empty_cache(session, 1))
        numpy.testing.assert_allclose(logits, model(tokens).logits.detach(), atol=1e-4)


def test_a_causal_roberta_counts_positions_in_its_own_way(tmp_path):
    model, session = exported(tmp_path, "RobertaForCausalLM", "--verify")
    tokens = torch.tensor([[5, 9, 4, 7]])
    first, cache = stepped(session, tokens[:, :3], torch.ones_like(tokens)[:, :3], empty_cache(session, 1))
    second, _ = stepped(session, tokens[:, 3:], torch.ones_like(tokens), cache)
    numpy.testing.assert_allclose(numpy.concatenate([first, second], 1), model(tokens).logits.detach(), atol=1e-4)


@pytest.mark.parametrize("flags", [[], ["--static"], ["--dtype", "bfloat16"]])
def test_verify_notices_a_wrapper_that_gives_wrong_positions(tmp_path, monkeypatch, capsys, flags):
    saved(tmp_path, "RobertaForCausalLM")
    monkeypatch.setattr(hub, "_counts_from_zero", lambda *_: True)
    assert status(tmp_path, "--verify", *flags) == 1
    assert "differs from that of RobertaForCausalLM as transformers calls it" in capsys.readouterr().err


def test_verify_goes_past_the_length_at_which_rope_scales(tmp_path, monkeypatch, capsys):
    saved(tmp_path, "LlamaForCausalLM", max_position_embeddings=100, rope_scaling=DYNAMIC_ROPE)
    embed = rope._embed
    monkeypatch.setattr(rope, "_embed", lambda module, x, position_ids: embed(module, x, position_ids % 100))
    assert status(tmp_path, "--verify") == 1
    assert "for 1 new tokens after 125" in capsys.readouterr().err


def rename_class(folder, names):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"architectures": names}))


def test_a_class_that_transformers_lacks_must_be_replaced_by_name(tmp_path, capsys):
    saved(tmp_path, "BertForMaskedLM")
    rename_class(tmp_path, ["TicketClassifier"])
    assert status(tmp_path) == 1
    message = capsys.readouterr().err
    assert all(part in message for part in ("`TicketClassifier`", "--architecture", "BertForMaskedLM"))
    assert status(tmp_path, "--architecture", "BertForMaskedLM") == 0


def test_a_head_that_is_left_out_is_named(tmp_path):
    saved(tmp_path, "BertForMaskedLM")
    rename_class(tmp_path, None)
    assert "BertModel does not use are left out: cls.predictions" in hub.load(str(tmp_path)).notes[-1]


def test_a_checkpoint_may_be_in_a_subfolder(tmp_path, capsys):
    saved(tmp_path, "BertForMaskedLM")
    saved(tmp_path / "imagé 1", "ViTForImageClassification")
    assert status(tmp_path, "--subfolder", "imagé 1") == 0
    assert "pixel_values" in capsys.readouterr().out
    assert status(tmp_path, "--subfolder", "gone") == status(tmp_path, "--revision", "v1") == 1
    assert re.search("there is no folder .*gone\n.*--revision is for a model on the hub", capsys.readouterr().err)


def test_a_revision_chooses_the_config_and_the_weights(tmp_path):
    """The hub's cache, made by hand, stands in for the hub."""
    repository = tmp_path / "models--owner--name"
    (repository / "refs").mkdir(parents=True)
    for tag, digit, architecture in (("main", "0", "BertForMaskedLM"), ("v1", "1", "ViTForImageClassification")):
        (repository / "refs" / tag).write_text(digit * 40)
        saved(repository / "snapshots" / (digit * 40), architecture)
    command = [sys.executable, "-m", "popgen", "export", "hf:owner/name", "--revision", "v1", "-o", tmp_path / "m.onnx"]
    offline = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    assert "pixel_values" in done.stdout and "random" not in done.stdout, done.stderr


@pytest.mark.parametrize(("dtype", "warns"), [("bfloat16", True), ("float16", False)])
def test_a_bfloat16_input_gets_a_warning(tmp_path, capsys, dtype, warns):
    saved(tmp_path, "LlamaForCausalLM")
    assert status(tmp_path, "--verify", "--dtype", dtype) == 0
    assert bool(re.search("warning: NumPy and browsers cannot feed .*--dtype", capsys.readouterr().err)) == warns
