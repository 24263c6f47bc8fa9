"""Measures the aten calls that each back end lowers per second, on the calls of a transformer's layers.

The time runs from the first call to a finished Python program, so the C++ figure includes the handover. Inputs and
weights are declared before it.
"""

import argparse
import gc
import time

from popgen import native
from popgen.ir.backend import Backend
from popgen.ir.dtypes import DType

WIDTH, HEADS = 512, 8


def rate(backend: Backend, layers: int, dynamic: bool) -> float:
    """Calls per second of CPU time. Each layer has its own weights, so no node is shared."""
    calls = 0
    shapes = [(WIDTH,), (4 * WIDTH,), (WIDTH, WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)]
    unused = {
        shape: [backend.weight(f"{shape}{i}", DType.float32, shape) for i in range(count * layers)]
        for shape, count in zip(shapes, (7, 1, 4, 1, 1), strict=True)
    }

    def aten(name, *arguments):
        nonlocal calls
        calls += 1
        return backend.lower(name, arguments)[0]

    def weight(*shape):
        return unused[shape].pop()

    def linear(x, width):
        return aten("aten::linear.default", x, weight(width, x.shape[-1]), weight(width))

    def norm(x):
        square = aten("aten::mean.dim", aten("aten::pow.Tensor_Scalar", x, 2), [-1], True, None)
        scale = aten("aten::rsqrt.default", aten("aten::add.Tensor", square, 1e-6, 1))
        return aten("aten::mul.Tensor", aten("aten::mul.Tensor", x, scale), weight(WIDTH))

    def heads(x):
        x = aten("aten::view.default", linear(x, WIDTH), [batch, seq, HEADS, -1])
        return aten("aten::transpose.int", x, 1, 2)

    batch, seq = (backend.symbol("batch", 2), backend.symbol("seq", 16)) if dynamic else (2, 16)
    x = backend.input("x", DType.float32, [batch, seq, WIDTH])
    gc.collect()
    start = time.process_time()
    for _ in range(layers):
        y = norm(x)
        q, k, v = heads(y), heads(y), heads(y)
        scores = aten("aten::matmul.default", q, aten("aten::transpose.int", k, -1, -2))
        y = aten("aten::matmul.default", aten("aten::softmax.int", aten("aten::div.Tensor", scores, 8.0), -1, None), v)
        y = aten("aten::reshape.default", aten("aten::transpose.int", y, 1, 2), [batch, seq, WIDTH])
        x = aten("aten::add.Tensor", x, linear(y, WIDTH), 1)
        y = aten("aten::silu.default", linear(norm(x), 4 * WIDTH))
        x = aten("aten::add.Tensor", x, linear(y, WIDTH), 1)
    backend.finish([x])
    return calls / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=7, help="the best run counts")
    parser.add_argument("--at-least", type=float, default=3, help="fail below this speed-up")
    options = parser.parse_args()
    print("| Sizes | Python calls/s | C++ calls/s | Speed-up |\n| --- | --- | --- | --- |")
    speedups = []
    for dynamic in (False, True):
        runs = [
            [rate(make(), options.layers, dynamic) for make in (Backend, native.backend)]
            for _ in range(options.repeats)
        ]
        python, cpp = map(max, zip(*runs, strict=True))
        speedups.append(cpp / python)
        print(f"| {'dynamic' if dynamic else 'fixed'} | {python:,.0f} | {cpp:,.0f} | {cpp / python:.1f} |")
    raise SystemExit(min(speedups) < options.at_least)


if __name__ == "__main__":
    main()
