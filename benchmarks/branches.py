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


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def update(self, x):
        return self.down(self.up(self.norm(x)).relu())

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


def seconds(layer, count, repeats):
    model = nn.Sequential(*(layer() for _ in range(count))).eval()
    export = partial(popgen.export, model, (torch.randn(4, WIDTH),), dynamic_shapes=({0: "batch"},))
    return min(timeit.repeat(export, timer=time.process_time, number=1, repeat=repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=5, help="the shortest of these exports counts")
    options = parser.parse_args()

    plain = seconds(Plain, options.layers, options.repeats)
    print(f"{options.layers} layers without a branch: {1000 * plain:.0f} ms")
    for layer, subject in ((OnValues, "values"), (OnSizes, "a size"), (AtTheEnd, "a size, at the end")):
        taken = seconds(layer, options.layers, options.repeats)
        print(f"with a branch on {subject}: {1000 * taken:.0f} ms, {taken / plain:.1f} times as long")


if __name__ == "__main__":
    main()
