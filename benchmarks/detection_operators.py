"""Times torchvision's operators, and SVD, in popgen's files beside eager PyTorch and the legacy exporter's files.

Needs torchvision. Run it as `python benchmarks/detection_operators.py`. Everything runs on one thread.
"""

import contextlib
import functools
import io
import time
import timeit
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnxruntime
import torch
from torchvision import ops

import popgen


class Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def boxes(count: int) -> torch.Tensor:
    starts = torch.rand(count, 2) * 600
    return torch.cat([starts, starts + 16 + torch.rand(count, 2) * 184], 1)


def regions(count: int) -> torch.Tensor:
    return torch.nn.functional.pad(boxes(count), (1, 0))


def cases() -> dict[str, tuple[Callable[..., Any], list[torch.Tensor]]]:
    """The detection cases have the sizes of Mask R-CNN, Fast R-CNN and R-FCN on an image of 800 pixels a side."""
    randn, scores = torch.randn, torch.randn(1, 21 * 49, 50, 50)
    return {
        "nms, 4,500 boxes": (lambda b, s: ops.nms(b, s, 0.7), [boxes(4500), randn(4500)]),
        "roi_align": (lambda x, r: ops.roi_align(x, r, 7, 1 / 4, 2), [randn(1, 256, 200, 200), regions(1000)]),
        "roi_pool": (lambda x, r: ops.roi_pool(x, r, 7, 1 / 16), [randn(1, 512, 50, 50), regions(300)]),
        "ps_roi_align": (lambda x, r: ops.ps_roi_align(x, r, 7, 1 / 16, 2), [scores, regions(300)]),
        "ps_roi_pool": (lambda x, r: ops.ps_roi_pool(x, r, 7, 1 / 16), [scores, regions(300)]),
        "deform_conv2d": (ops.deform_conv2d, [randn(1, 64, 58, 58), randn(1, 18, 56, 56), randn(64, 64, 3, 3)]),
        "svd, 3 x 3": (lambda a: tuple(torch.linalg.svd(a)), [randn(3, 3)]),
        "svd, 1,000 of 3 x 3": (lambda a: tuple(torch.linalg.svd(a)), [randn(1000, 3, 3)]),
        "svd, 2,000 x 50": (lambda a: tuple(torch.linalg.svd(a, False)), [randn(2000, 50)]),
        "eigh, 128 x 128": (lambda a: tuple(torch.linalg.eigh(a)), [randn(128, 128)]),
    }


def milliseconds(work: Callable[[], Any]) -> str:
    return f"{min(timeit.repeat(work, timer=time.process_time, number=1, repeat=7)) * 1000:.2f}"


def on_runtime(export: Callable[..., Any], function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> str:
    file, options = io.BytesIO(), onnxruntime.SessionOptions()
    export(Function(function), tuple(inputs), file)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    feeds = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return milliseconds(lambda: session.run(None, feeds))


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    rows = ["| Operator | popgen (ms) | Legacy exporter (ms) | Eager (ms) |", "| --- | --- | --- | --- |"]
    for name, (function, inputs) in cases().items():
        legacy = "fails"
        with contextlib.suppress(torch.onnx.errors.UnsupportedOperatorError):
            legacy = on_runtime(functools.partial(torch.onnx.export, dynamo=False), function, inputs)
        eager = milliseconds(functools.partial(function, *inputs))
        rows.append(f"| {name} | {on_runtime(popgen.export, function, inputs)} | {legacy} | {eager} |")
    print("\n".join(rows))  # After the graphs that the legacy exporter prints where it fails.


if __name__ == "__main__":
    main()
