"""Times BERT-base on ONNX Runtime: the `onnxruntime` target beside the legacy exporter's file, optimised.

The peer is `torch.onnx.export(dynamo=False)` after `onnxruntime.transformers.optimizer`. The files take turns, and the
fastest run of each counts. Run it as `python -m benchmarks.bert`.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import numpy
import onnxruntime
import torch
from onnxruntime.transformers.optimizer import optimize_model

import popgen
from benchmarks.export_models import bert

SHAPES = [(1, 16), (1, 128), (8, 128), (1, 512)]
OURS = {
    "no target": {},
    "onnxruntime": {"target": "onnxruntime"},
    "onnxruntime int8": {"target": "onnxruntime", "quantize": "int8"},
}


def files(
    folder: Path, model: torch.nn.Module, inputs: dict[str, torch.Tensor], axes: dict[int, str]
) -> dict[str, Path]:
    paths = {name: folder / f"{index}.onnx" for index, name in enumerate(["legacy optimised", *OURS])}
    args, names = tuple(inputs.values()), {"input_names": list(inputs), "dynamic_axes": dict.fromkeys(inputs, axes)}
    for name, options in OURS.items():
        popgen.export(model, args, paths[name], **names, **options)
    torch.onnx.export(model, args, legacy := str(folder / "legacy.onnx"), dynamo=False, **names)
    optimised = optimize_model(legacy, "bert")
    optimised.save_model_to_file(str(paths["legacy optimised"]))
    print("The optimiser fused", {name: n for name, n in optimised.get_fused_operator_statistics().items() if n})
    return paths


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--shapes", type=int, default=len(SHAPES), help="how many of the shapes to time")
    options = parser.parse_args()

    torch.manual_seed(0)
    model, inputs, axes = bert()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        paths = files(Path(folder), model.eval(), inputs, axes)
        sessions = {name: onnxruntime.InferenceSession(path, settings) for name, path in paths.items()}
    for batch, length in SHAPES[: options.shapes]:
        tokens, mask = torch.randint(1000, (batch, length)), torch.ones(batch, length, dtype=torch.int64)
        mask[1:, length - length // 4 :] = 0
        want, best, errors = model(tokens, mask).numpy(), dict.fromkeys(sessions, numpy.inf), {}
        for name in [*sessions] * options.repeats:
            before = time.process_time()
            (got,) = sessions[name].run(None, {"tokens": tokens.numpy(), "mask": mask.numpy()})
            best[name], errors[name] = min(best[name], time.process_time() - before), numpy.abs(got - want).max()
        print(
            f"{batch} x {length}:",
            *(f"{name} {1000 * best[name]:.1f} ms (off by {errors[name]:.0e});" for name in best),
        )


if __name__ == "__main__":
    main()
