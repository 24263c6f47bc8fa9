"""Times the operators whose remedies for NaN `assume_finite=True` leaves out, on ONNX Runtime with one thread.

Run it as `python benchmarks/assume_finite.py`.
"""

import functools
import io
import time
import timeit
import warnings
from collections.abc import Callable
from typing import Any

import onnxruntime
import torch
from torch import nn

import popgen


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> Any:
        return self.function(x)


def cases() -> dict[str, tuple[nn.Module, torch.Tensor]]:
    image, logits = torch.randn(8, 64, 56, 56), torch.randn(64, 32000)
    return {
        "`max_pool2d`, 8 × 64 × 56 × 56": (nn.MaxPool2d(3, 2, 1), image),  # noqa: RUF001
        "The same after a convolution": (nn.Sequential(nn.Conv2d(64, 64, 1), nn.MaxPool2d(3, 2, 1)), image),
        "`argmax`, 64 × 32,000": (Function(lambda x: x.argmax(-1)), logits),  # noqa: RUF001
        "`amax`, the same": (Function(lambda x: x.amax(-1)), logits),
    }


def milliseconds(export: Callable[..., Any], model: nn.Module, x: torch.Tensor) -> str:
    file, options = io.BytesIO(), onnxruntime.SessionOptions()
    export(model.eval(), (x,), file)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    run = functools.partial(session.run, None, {session.get_inputs()[0].name: x.numpy()})
    return f"{min(timeit.repeat(run, timer=time.process_time, number=3, repeat=15)) / 3 * 1000:.2f}"


def main() -> None:
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    exporters = [
        popgen.export,
        functools.partial(popgen.export, assume_finite=True),
        functools.partial(torch.onnx.export, dynamo=False),
    ]
    print("| Operator | Default, ms | `assume_finite`, ms | `legacy`'s file, ms |\n| --- | --- | --- | --- |")
    for name, (model, x) in cases().items():
        print(f"| {name} | {' | '.join(milliseconds(export, model, x) for export in exporters)} |")


if __name__ == "__main__":
    main()
