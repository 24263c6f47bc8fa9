"""Times plain Python loops over a dynamic length, exported and on ONNX Runtime, beside eager PyTorch.

python benchmarks/loops.py [--steps 1000] [--repeats 5] [--eager-only]

It fails if the LSTM's file depends on the example's length or runs slower than eager PyTorch, or if ten times the
steps take a file more than twenty times as long.
"""

import argparse
import io
import timeit
from functools import partial

import onnxruntime
import torch

import popgen

BATCH, WIDTH = 4, 64
EXAMPLE_LENGTHS = (5, 50)


class Lstm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.from_input, self.from_state = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.Linear(WIDTH, 4 * WIDTH)

    def forward(self, x):
        h, c = x.new_zeros(BATCH, WIDTH), x.new_zeros(BATCH, WIDTH)
        outputs = []
        for t in range(x.shape[0]):
            i, f, g, o = (self.from_input(x[t]) + self.from_state(h)).chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        return torch.stack(outputs)


def stack(x):
    rows, total = [], x.new_zeros(BATCH, WIDTH)
    for row in x:
        total = (total + row).tanh()
        rows.append(total)
    return torch.stack(rows)


def cat_of_ragged_pieces(x):
    pieces = []
    for t in range(x.shape[0]):
        pieces.append(x[t, : t % BATCH + 1].tanh())
    return torch.cat(pieces)


def rows_written_in_place(x):
    result = torch.zeros_like(x)
    for t in range(x.shape[0]):
        result[t] = x[t].tanh()
    return result


def inputs(steps):
    return torch.randn(steps, BATCH, WIDTH)


def file_of(model, length):
    popgen.export(model, (inputs(length),), file := io.BytesIO(), dynamic_shapes=({0: "steps"},))
    return file.getvalue()


def milliseconds(function, repeats):
    return 1000 * min(timeit.repeat(function, number=1, repeat=repeats))


def on_runtime(model, file, x, repeats):
    """The time of the file, once its result has been compared with the model's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    run = partial(session.run, None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(run()[0]), model(x), rtol=1e-4, atol=1e-4)
    return milliseconds(run, repeats)


def lstm(steps, repeats, exports):
    """Whether it meets its goals."""
    model, x = Lstm().eval(), inputs(steps)
    eager = milliseconds(partial(model, x), repeats)
    print(f"LSTM over {steps} steps, batch {BATCH}, width {WIDTH}, one thread\n  eager PyTorch: {eager:.1f} ms")
    if not exports:
        return True
    files = [file_of(model, length) for length in EXAMPLE_LENGTHS]
    exported = on_runtime(model, files[0], x, repeats)
    print(f"  ONNX Runtime: {exported:.1f} ms, {eager / exported:.1f} times as fast")
    for length, file in zip(EXAMPLE_LENGTHS, files, strict=True):
        print(f"  exported at {length} steps: {len(file)} bytes")
    return len(files[0]) == len(files[1]) and exported <= eager


def growth(model, steps, repeats, exports):
    """Whether the time is about linear in the steps."""
    short, long = inputs(steps), inputs(10 * steps)
    times = {"eager PyTorch": [milliseconds(partial(model, x), repeats) for x in (short, long)]}
    if exports:
        file = file_of(model, EXAMPLE_LENGTHS[0])
        times["ONNX Runtime"] = [on_runtime(model, file, x, repeats) for x in (short, long)]
    print(f"{model.__name__.replace('_', ' ')}, from {steps} to {10 * steps} steps")
    for name, (before, after) in times.items():
        print(f"  {name}: {before:.1f} to {after:.1f} ms, {after / before:.1f} times as long")
    return not exports or after <= 20 * before


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5, help="the shortest of these runs counts")
    parser.add_argument("--eager-only", action="store_true", help="export nothing")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    settings = options.steps, options.repeats, not options.eager_only
    met = [lstm(*settings), *(growth(one, *settings) for one in (stack, cat_of_ragged_pieces, rows_written_in_place))]
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
