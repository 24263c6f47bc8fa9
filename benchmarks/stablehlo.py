"""Measures the `stablehlo` target beside torch-mlir, on Linux. Each export pays for its imports in a new process.

python benchmarks/stablehlo.py
python benchmarks/stablehlo.py --models llama-30 --repeats 3
"""

import argparse
import gc
import multiprocessing
import re
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy
import torch
from export import Figures, resident
from export_models import MODELS

COMPARED = ("llama-30", "bert-base", "resnet-50")
# torch-mlir writes MLIR's bytecode, which spares it the printing of its weights.
EXPORTERS = ("torch-mlir", "popgen", "popgen, safetensors")


def with_plain_constants(text: str) -> str:
    """XLA cannot read the resources in which torch-mlir keeps weights. Each starts with four bytes of alignment."""
    module, _, resources = text.partition("{-#")
    data = dict(re.findall(r'(\S+): "0x.{8}(\w*)"', resources))
    return re.sub(r"dense_resource<(.+?)>", lambda found: f'dense<"0x{data[found[1]]}">', module)


def export(exporter: str, name: str, path: Path) -> Figures:
    """Also stores the inputs and eager PyTorch's output beside the file."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    model, inputs, _ = MODELS[name]()
    model, arguments = model.eval(), tuple(inputs.values())
    for module in model.modules():  # torch-mlir fails on a buffer that is not persistent.
        for key, buffer in list(module.named_buffers(recurse=False)):
            module.register_buffer(key, buffer)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, start, cpu = resident("VmRSS"), time.perf_counter(), time.process_time()
    if exporter == "torch-mlir":
        from torch_mlir import fx

        exported = fx.export_and_import(model, *arguments, output_type="stablehlo")
        with path.open("wb") as file:
            exported.operation.write_bytecode(file)
    else:
        import popgen

        popgen.export(model, arguments, path, target="stablehlo", external_data=exporter != "popgen")
    figures = {"seconds": time.perf_counter() - start, "CPU seconds": time.process_time() - cpu}
    figures["extra MB"] = resident("VmHWM") - before
    if exporter == "torch-mlir":
        path.write_text(with_plain_constants(str(exported)))
    with torch.no_grad():
        numpy.savez(path.with_suffix(".npz"), expected=model(*arguments), **inputs)
    return figures


def verified_run(path: Path):
    """A function that runs the file on XLA, once it has agreed with eager PyTorch."""
    import jax
    from jax.extend import backend
    from safetensors.numpy import load_file

    jax.config.update("jax_enable_x64", True)
    device, arrays = jax.devices("cpu")[0], dict(numpy.load(path.with_suffix(".npz")))
    expected, inputs = arrays.pop("expected"), list(arrays.values())
    code = path.read_bytes()
    if path.with_suffix(".mlir.safetensors").exists():
        weights = load_file(path.with_suffix(".mlir.safetensors"))
        names = re.findall(r'popgen.name = "(.*?)"', code.decode().partition("->")[0])
        inputs += [weights[name] for name in names[len(inputs) :]]
    program = device.client.compile_and_load(code, [device], backend.get_compile_options(1, 1))
    buffers = [jax.device_put(array, device) for array in inputs]
    numpy.testing.assert_allclose(program.execute(buffers)[0], expected, rtol=2e-3, atol=2e-3)
    return lambda: program.execute(buffers)[0].block_until_ready()


def latencies(paths: dict[str, Path]) -> dict[str, float]:
    runs = {exporter: verified_run(path) for exporter, path in paths.items()}
    times = {exporter: [] for exporter in paths}
    for _ in range(15):  # In turns, so that a slow spell of the machine costs all files alike.
        for exporter, run in runs.items():
            start = time.perf_counter()
            run()
            times[exporter].append(1000 * (time.perf_counter() - start))
    return {exporter: statistics.median(taken) for exporter, taken in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=COMPARED, default=COMPARED)
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    parser.add_argument("--repeats", type=int, default=1, help="exports of each model; the fastest counts")
    parser.add_argument("--no-run", action="store_true", help="measure only the exports")
    options = parser.parse_args()
    print("| Model | Exporter | Seconds | CPU seconds | Extra MB | Run on XLA, ms |\n" + "| --- " * 6 + "|")
    context = multiprocessing.get_context("spawn")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            paths = {exporter: Path(folder, f"{i}.mlir") for i, exporter in enumerate(options.exporters)}
            table = {}
            for exporter, path in paths.items():
                tries = [pool.submit(export, exporter, name, path).result() for _ in range(options.repeats)]
                table[exporter] = min(tries, key=lambda figures: figures["seconds"])
            run = {} if options.no_run else pool.submit(latencies, paths).result()
        for exporter, figures in table.items():
            row = name, exporter, *figures.values(), run.get(exporter, numpy.nan)
            print("| {} | {} | {:.2f} | {:.2f} | {:.0f} | {:.1f} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
