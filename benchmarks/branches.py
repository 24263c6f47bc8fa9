"""Times the export of layers that each have a branch, beside that of the same layers without it.

python benchmarks/branches.py [--layers 30] [--repeats 5]
"""

import argparse
import time
import timeit
from functools import partial

import torch
from torch import nn

import popgen

WIDTH = 64


def feed_forward():
    return nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Linear(4 * WIDTH, WIDTH))


def transformer():
    return nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)


class Plain(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.update = update

    def forward(self, x):
        return x + self.update(x)


class OnValues(Plain):
    def forward(self, x):
        if x.mean() > 0:
            return x + self.update(x)
        return x - self.update(x)


class OnSizes(Plain):
    def forward(self, x):
        if x.shape[0] > 2:
            return x + self.update(x)
        return x - self.update(x)


class AtTheEnd(Plain):
    """Only the last step lies in the branch, so the rest of the layer is traced once."""

    def forward(self, x):
        update = self.update(x)
        return x + update if x.shape[0] > 2 else x - update


def seconds(layer, block, count, repeats):
    model = nn.Sequential(*(layer(block()) for _ in range(count))).eval()
    export = partial(popgen.export, model, (torch.randn(4, 8, WIDTH),), dynamic_shapes=({0: "batch"},))
    return min(timeit.repeat(export, timer=time.process_time, number=1, repeat=repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=5, help="the shortest of these exports counts")
    options = parser.parse_args()

    for block in (feed_forward, transformer):
        plain = seconds(Plain, block, options.layers, options.repeats)
        print(f"{options.layers} {block.__name__} layers without a branch: {1000 * plain:.0f} ms")
        for layer, subject in ((OnValues, "values"), (OnSizes, "a size"), (AtTheEnd, "a size, at the end")):
            taken = seconds(layer, block, options.layers, options.repeats)
            print(f"  with a branch on {subject}: {1000 * taken:.0f} ms, {taken / plain:.1f} times as long")


if __name__ == "__main__":
    main()
