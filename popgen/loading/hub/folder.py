"""Writes a `transformers` model's file into a folder, with its configuration and tokenizer."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from transformers.utils.hub import cached_file

from popgen import _files, onnx_writer
from popgen._version import __version__
from popgen.exporting import ExportResult
from popgen.loading.folders import CONFIG, MARK
from popgen.loading.hub import signature
from popgen.loading.hub.cache import PAST, PRESENT
from popgen.loading.source import Source, blamed

SERVED = "model.onnx"
_DATA = "_data"  # How transformers.js names a file of weights.
_TOKENIZER_FILES = (
    "tokenizer_config.json",
    "tokenizer.json",
    "vocab.json",
    "vocab.txt",
    "tokenizer.model",
    "spiece.model",
)
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_SEARCH = (
    "do_sample length_penalty min_length no_repeat_ngram_size num_beams num_return_sequences repetition_penalty "
    "temperature top_k top_p"
)


@dataclass
class Folder:
    """`copied` has the path of each file of the checkpoint that is taken over as it is."""

    model: Any
    tokenizer: Any
    copied: dict[str, str]
    notes: list[str]

    @classmethod
    def of(cls, model: Any, name: str, revision: str, subfolder: str) -> Folder:
        place: dict[str, Any] = {"revision": revision or "main", "subfolder": subfolder}

        def found(file: str) -> str | None:
            return cached_file(name, file, _raise_exceptions_for_missing_entries=False, **place)

        with blamed(f"load the tokenizer of hf:{name}"):
            # Where there are no files, `AutoTokenizer` makes one that knows no words.
            tokenizer = None
            if any(map(found, _TOKENIZER_FILES)):
                tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, **place)
            is_text = model.main_input_name == "input_ids" and not model.config.sub_configs
            copied = {file: path for file in (() if is_text else _PROCESSOR_FILES) if (path := found(file))}
        lacks = tokenizer is None and not copied
        notes = ["the checkpoint has no tokenizer or preprocessor, so the folder has none"] * lacks
        return cls(model, tokenizer, copied, notes)

    def write(
        self,
        path: Path,
        parts: Mapping[str, tuple[Source, ExportResult]],
        external: bool | None,
        advance: Callable[[str, int, int], None],
    ) -> None:
        """`advance` is told a part's name, the bytes of it that are written, and their total."""

        def make(new: Path) -> None:
            config = json.loads(self.model.config.to_json_string()) | {MARK: __version__}
            has_data = {}
            for name, (source, result) in parts.items():
                (file := new / name).parent.mkdir(parents=True, exist_ok=True)
                if name == SERVED:
                    result.save(file, True, partial(advance, name))
                    _write_json(new / "genai_config.json", _genai_config(source, result))
                else:
                    progress = partial(advance, name)
                    onnx_writer.save(result.program, file, result.opset_version, external, progress, data_suffix=_DATA)
                    has_data[file.name] = file.with_name(file.name + _DATA).exists()
            if has_data:  # For transformers.js, `fp32` only means the files whose names have no suffix for a dtype.
                config["transformers.js_config"] = {"dtype": "fp32", "use_external_data_format": has_data}
            _write_json(new / CONFIG, config)
            if self.model.can_generate():
                (new / "generation_config.json").write_text(self.model.generation_config.to_json_string(), "utf-8")
            if self.tokenizer is not None:
                with blamed("save the tokenizer"):
                    self.tokenizer.save_pretrained(new, save_jinja_files=False)
            for name, old in self.copied.items():
                shutil.copyfile(old, new / name)

        _files.replace({path: make})


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", "utf-8")


def _genai_config(source: Source, result: ExportResult) -> dict[str, Any]:
    step = source.model
    text, generation = step.model.config.get_text_config(decoder=True), step.model.generation_config
    _, heads, _, features = source.args[2].shape
    vocabulary: Any = result.program.graph.outputs[0].shape[-1]
    length = signature.context_length(step.model)

    def token(kind: str) -> list[int]:
        given = (getattr(config, f"{kind}_token_id", None) for config in (generation, text))
        ids: Any = next((one for one in given if one is not None), [])
        return [one for one in (ids if isinstance(ids, list) else [ids]) if 0 <= one < vocabulary]

    # The runtime needs all three. For a model that never ends its text, the last token of the vocabulary stands in.
    ends = token("eos") or token("pad") or [vocabulary - 1]
    decoder = {
        "filename": SERVED,
        "session_options": {"log_id": "onnxruntime-genai", "provider_options": []},
        "head_size": features,
        "hidden_size": text.hidden_size,
        "num_attention_heads": getattr(text, "num_attention_heads", heads),
        "num_hidden_layers": len(step.windows),
        "num_key_value_heads": heads,
        "inputs": {"input_ids": "input_ids", "attention_mask": "attention_mask"}
        | {f"past_{part}_names": f"{PAST}.%d.{part}" for part in ("key", "value")},
        "outputs": {"logits": "logits"}
        | {f"present_{part}_names": f"{PRESENT}.%d.{part}" for part in ("key", "value")},
    }
    model: dict[str, Any] = {"type": "decoder", "vocab_size": vocabulary, "context_length": length, "decoder": decoder}
    model |= {
        "bos_token_id": [*token("bos"), *ends][0],
        "eos_token_id": ends,
        "pad_token_id": [*token("pad"), *ends][0],
    }
    search = {"top_k": 50} | {
        name: value for name in _SEARCH.split() if (value := getattr(generation, name)) is not None
    }
    return {"model": model, "search": search | {"max_length": length, "past_present_share_buffer": step.is_shared}}
