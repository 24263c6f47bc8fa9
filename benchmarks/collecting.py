"""Times loops that collect their results, in ONNX Runtime and in eager PyTorch, for more and more rounds.

The time for one round stays level where collecting is linear. Run it as `python -m benchmarks.collecting`.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch

from popgen.ir.backend import Backend
from popgen.ir.builder import Builder
from tests.ir.flow_programs import Built, Eager, add, cut, row, sin, trace
from tests.ir.programs import Written


def stacked(d: Any, x: Any, k: Any) -> Any:
    return d.loop(k, lambda i: [sin(d, row(d, x, i))], stacked=[x.shape[1:]])


def joined(d: Any, x: Any, k: Any) -> Any:
    """Pieces of 0, 1 and 2 rows."""
    return d.loop(k, lambda i: [sin(d, cut(d, x, i, i + i % 3))], joined=[(0, [0, x.shape[1]])])


def written(d: Any, x: Any, k: Any) -> Any:
    def body(i: Any, out: Any, h: Any) -> Any:
        h = sin(d, add(d, h, row(d, x, i)))
        if isinstance(d, Built):
            return [d.write(out, 0, i, h), h]
        out[i] = h
        return [out, h]

    return d.loop(k, body, [sin(d, x), row(d, x, 0)])[:1]


def seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        function(*args, **kwargs)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--width", type=int, default=256, help="the number of floats in a row")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for program in (stacked, joined, written):
        outputs = trace(program, backend := Backend())
        file = Written(Builder(backend.finish([])), outputs)
        for rounds in options.rounds:
            x = torch.randn(rounds, options.width)
            ours, eager = seconds(file.run, x=x, k=rounds), seconds(program, Eager(), x, rounds)
            each = f"{ours / rounds * 1e6:6.1f} µs each, eager {eager / rounds * 1e6:6.1f}"
            print(f"{program.__name__:8} {rounds:8} rounds: {each}")


if __name__ == "__main__":
    main()
