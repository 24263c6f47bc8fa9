"""A small image classifier with random weights, for a first export.

popgen export examples/demo.py:model -o demo.onnx --verify
"""

import torch
from torch import nn


class Classifier(nn.Module):
    """Attends over the patches of an image of any size."""

    def __init__(self, width: int = 32, classes: int = 10) -> None:
        super().__init__()
        self.patches = nn.Sequential(nn.Conv2d(3, width, 4, stride=4), nn.BatchNorm2d(width), nn.GELU())
        self.block = nn.TransformerEncoderLayer(width, nhead=4, dim_feedforward=2 * width, batch_first=True)
        self.head = nn.Linear(width, classes)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        tokens = self.patches(image).flatten(2).transpose(1, 2)
        return self.head(self.block(tokens).mean(1)).softmax(-1)


def model() -> dict:
    """The arguments of `popgen.export`."""
    torch.manual_seed(0)
    return {
        "model": Classifier().eval(),
        "args": (torch.randn(2, 3, 32, 48),),
        "dynamic_shapes": ({0: "batch", 2: "height", 3: "width"},),
        "output_names": ["probabilities"],
    }
