"""Trains a small convolutional network with ONNX Runtime alone, and plots its loss beside PyTorch's.

python examples/train_convnet.py [FOLDER]    # Needs matplotlib. Writes step.onnx and loss.png.
"""

import sys
from pathlib import Path

import numpy
import onnxruntime
import torch
from matplotlib.figure import Figure
from torch import nn

import popgen

CLASSES = 4


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1)),
            *(nn.Flatten(), nn.Linear(16, CLASSES)),
        )

    def forward(self, images, labels):
        return nn.functional.cross_entropy(self.layers(images), labels)


def stripes(random, count):
    """Noisy stripes, whose class is their direction."""
    labels = random.integers(CLASSES, size=count)
    angles = (labels * numpy.pi / CLASSES)[:, None, None, None]
    rows, columns = numpy.mgrid[:16, :16]
    waves = numpy.sin(rows * numpy.cos(angles) + columns * numpy.sin(angles) + random.uniform(0, 7, angles.shape))
    return (waves + random.normal(size=waves.shape)).astype(numpy.float32), labels


def train_with_onnx_runtime(path, batches):
    """This needs neither PyTorch nor popgen. Each output `<name>.updated` is the next step's input `<name>`."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # It warns of each input that has a default.
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name.removesuffix(".updated") for output in session.get_outputs()]
    state = {}
    for images, labels in batches:
        state = dict(zip(names, session.run(None, {"images": images, "labels": labels, **state}), strict=True))
        yield float(state.pop("loss"))


def train_with_pytorch(model, optimizer, batches):
    for batch in batches:
        optimizer.zero_grad()
        loss = model(*map(torch.from_numpy, batch))
        loss.backward()
        optimizer.step()
        yield loss.item()


def main(folder):
    torch.manual_seed(0)
    random = numpy.random.default_rng(0)
    batches = [stripes(random, 32) for _ in range(100)]
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    example = tuple(map(torch.from_numpy, batches[0]))
    folder.mkdir(parents=True, exist_ok=True)
    popgen.export_training_step(model, example, folder / "step.onnx", optimizer=optimizer, output_names=["loss"])

    ours = list(train_with_onnx_runtime(folder / "step.onnx", batches))
    theirs = list(train_with_pytorch(model, optimizer, batches))
    gap = numpy.abs(numpy.subtract(ours, theirs)).max()
    print(f"The loss falls from {ours[0]:.3f} to {ours[-1]:.3f}, within {gap:.1e} of PyTorch's at every step.")

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="cross entropy")
    axes.plot(theirs, linewidth=4, color="lightgrey", label="PyTorch")
    axes.plot(ours, linewidth=1, label="ONNX Runtime")
    axes.legend()
    figure.savefig(folder / "loss.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
