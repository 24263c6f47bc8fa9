"""Exports Mask R-CNN with a ResNet-50 FPN beside the legacy exporter, and times both files on ONNX Runtime.

Needs torchvision. Run it as `python benchmarks/mask_rcnn.py`. Each export runs in a new process and pays for its
imports. Everything runs on one thread, and is timed in CPU time.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnxruntime
import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

EXPORTERS = ("popgen", "legacy")
AXES = {1: "height", 2: "width"}


def photo(height: int, width: int) -> torch.Tensor:
    torch.manual_seed(1)
    return torch.nn.functional.interpolate(torch.rand(1, 3, 30, 40), (height, width), mode="bilinear")[0]


def prepare(path: Path) -> None:
    """Saves the model, with random weights. Its norms get one image's statistics, which keeps activations near 1."""
    torch.manual_seed(0)
    model = maskrcnn_resnet50_fpn(weights_backbone=None, box_score_thresh=0.0)
    for layer in model.backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.ones_(layer.bias)
    with torch.no_grad():
        model.backbone(model.transform.normalize(photo(240, 320))[None])
    torch.save(model.eval(), path)


def export(exporter: str, weights: Path, path: Path) -> float:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    arguments = torch.load(weights, weights_only=False), ([photo(480, 640)],), str(path)
    start = time.process_time()
    if exporter == "popgen":
        import popgen

        popgen.export(*arguments, input_names=["image"], dynamic_shapes=([AXES],))
    else:
        with torch.no_grad():
            torch.onnx.export(*arguments, dynamo=False, input_names=["image"], dynamic_axes={"image": AXES})
    return time.process_time() - start


def runner(path: Path, image: torch.Tensor) -> Callable[[], list]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"image": image.numpy()})


def agreement(found: list, expected: dict[str, torch.Tensor]) -> str:
    """How many of PyTorch's detections the file has. Boxes with nearly equal scores may come in another order."""
    boxes, labels, scores, masks = map(torch.from_numpy, found)
    count = 0
    for box, label, score, mask in zip(*expected.values(), strict=True):
        alike = ((boxes - box).abs().amax(1) < 0.1) & (labels == label) & ((scores - score).abs() < 1e-3)
        count += any(torch.allclose(other, mask, atol=1e-2) for other in masks[alike])
    return f"{count} of {len(expected['boxes'])}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exports", type=int, default=1, help="by each exporter; the fastest counts")
    parser.add_argument("--runs", type=int, default=5, help="of each file; the median counts")
    options = parser.parse_args()
    torch.set_num_threads(1)
    image, seconds, runs = photo(500, 600), {}, {}  # Not the size of the example.
    with tempfile.TemporaryDirectory() as folder:
        prepare(weights := Path(folder, "model.pt"))
        for exporter in EXPORTERS:
            path = Path(folder, f"{exporter}.onnx")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                tries = [pool.submit(export, exporter, weights, path).result() for _ in range(options.exports)]
            seconds[exporter], runs[exporter] = min(tries), runner(path, image)
            print(f"{exporter} exported in {seconds[exporter]:.2f} s", file=sys.stderr)
        with torch.no_grad():
            (expected,) = torch.load(weights, weights_only=False)([image])
    agreeing = {exporter: agreement(run(), expected) for exporter, run in runs.items()}
    times = {exporter: [] for exporter in EXPORTERS}
    for _ in range(options.runs):  # In turns, so that a slow spell of the machine costs both files alike.
        for exporter, run in runs.items():
            start = time.process_time()
            run()
            times[exporter].append(time.process_time() - start)
    latency = {exporter: statistics.median(taken) for exporter, taken in times.items()}
    print("| Exporter | Export, s | Run, s | Detections as in PyTorch |\n| --- | --- | --- | --- |")
    for exporter in EXPORTERS:
        print(f"| {exporter} | {seconds[exporter]:.2f} | {latency[exporter]:.2f} | {agreeing[exporter]} |")
    faster, slower = seconds["legacy"] / seconds["popgen"], latency["popgen"] / latency["legacy"]
    print(f"Exports {faster:.1f} times as fast (at least 5). Runs in {slower:.2f} of the time (at most 1).")
    raise SystemExit(faster < 5 or slower > 1)


if __name__ == "__main__":
    main()
