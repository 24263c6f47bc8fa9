"""The models of the export benchmark. Each is built from its configuration, with seeded random weights."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import nn


class Case(NamedTuple):
    model: nn.Module
    inputs: dict[str, torch.Tensor]
    axes: dict[int, str]


class Encoder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=tokens, attention_mask=mask)[0]


class Backbone(Encoder):
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image)[0]


def text_case(model: nn.Module) -> Case:
    mask = (torch.arange(64) < torch.tensor([[64], [48]])).long()
    return Case(Encoder(model), {"tokens": torch.randint(1000, (2, 64)), "mask": mask}, {0: "batch", 1: "sequence"})


def llama(layers: int) -> Case:
    from transformers import LlamaConfig, LlamaModel

    config = LlamaConfig(
        vocab_size=1000,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    return text_case(LlamaModel(config))


def bert() -> Case:
    from transformers import BertConfig, BertModel

    return text_case(BertModel(BertConfig()))


def resnet() -> Case:
    from transformers import ResNetConfig, ResNetModel

    return Case(Backbone(ResNetModel(ResNetConfig())), {"image": torch.randn(2, 3, 224, 224)}, {0: "batch"})


def convolutions() -> Case:
    """Needs torch alone, so each exporter pays for all its other imports."""
    layers = [one for _ in range(48) for one in (nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.GELU())]
    return Case(nn.Sequential(*layers), {"image": torch.randn(2, 64, 16, 16)}, {0: "batch"})


def large() -> Case:
    """Five matrices of 1 GB, each stored transposed in the file."""
    model = nn.Sequential(*(nn.Linear(16384, 16384) for _ in range(5)))
    return Case(model, {"x": torch.randn(2, 2, 16384)}, {0: "batch"})


MODELS: dict[str, Callable[[], Case]] = {
    "llama-30": partial(llama, 30),
    "bert-base": bert,
    "resnet-50": resnet,
    "plain-nn": convolutions,
    "llama-300": partial(llama, 300),
    "linear-5gb": large,
}
