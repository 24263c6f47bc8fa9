"""Measures popgen beside both of PyTorch's exporters, on Linux. Each export pays for its imports in a new process.

python benchmarks/export.py peers --plot docs/understand/export.svg
python benchmarks/export.py depth
python benchmarks/export.py large
python benchmarks/export.py disk
"""

import argparse
import contextlib
import gc
import io
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy
import torch
from export_models import MODELS

EXPORTERS = {"popgen": "popgen", "dynamo": "torch.onnx.export", "legacy": "torch.onnx.export, dynamo=False"}
COMPARED = ("llama-30", "bert-base", "resnet-50", "plain-nn")
PLAIN_WRITES = ("plain write", "synced write")
Figures = dict[str, float]


def resident(field: str) -> float:
    """A figure of this process's memory, in MB."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) / 1024


def export(exporter: str, name: str, path: Path) -> Figures:
    """Also stores the inputs and eager PyTorch's output beside the file."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    model, inputs, axes = MODELS[name]()
    arguments = (model.eval(), tuple(inputs.values()), str(path))
    shapes = {"input_names": list(inputs), "dynamic_shapes": (axes,) * len(inputs)}
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, start = resident("VmRSS"), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        if exporter == "popgen":
            import popgen

            popgen.export(*arguments, **shapes)
        elif exporter in PLAIN_WRITES:
            with path.open("wb") as file:
                file.writelines(weight.numpy().data for weight in model.state_dict().values())
                if exporter == "synced write":
                    file.flush()
                    os.fsync(file.fileno())
        elif exporter == "dynamo":
            torch.onnx.export(*arguments, **shapes)
        else:
            torch.onnx.export(
                *arguments, dynamo=False, input_names=list(inputs), dynamic_axes=dict.fromkeys(inputs, axes)
            )
    figures = {"seconds": time.perf_counter() - start, "extra MB": resident("VmHWM") - before}
    with torch.no_grad():
        numpy.savez(path.with_suffix(".npz"), expected=model(*inputs.values()), **inputs)
    return figures


def fastest_export(exporter: str, name: str, path: Path, repeats: int) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        tries = [pool.submit(export, exporter, name, path).result() for _ in range(repeats)]
    return min(tries, key=lambda figures: figures["seconds"])


def verified_run(path: Path):
    """A function that runs the file on one thread, once it has agreed with eager PyTorch."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = dict(numpy.load(path.with_suffix(".npz")))
    expected = feeds.pop("expected")
    numpy.testing.assert_allclose(session.run(None, feeds)[0], expected, rtol=2e-3, atol=2e-3)
    return lambda: session.run(None, feeds)


def compare(name: str, exporters: list[str], repeats: int, folder: Path) -> dict[str, Figures]:
    import onnx

    paths = {exporter: folder / f"{exporter}.onnx" for exporter in exporters}
    table = {exporter: fastest_export(exporter, name, path, repeats) for exporter, path in paths.items()}
    runs = {exporter: verified_run(path) for exporter, path in paths.items()}
    latencies = {exporter: [] for exporter in exporters}
    for _ in range(25):  # In turns, so that a slow spell of the machine costs all files alike.
        for exporter, run in runs.items():
            start = time.perf_counter()
            run()
            latencies[exporter].append(1000 * (time.perf_counter() - start))
    for exporter, path in paths.items():
        nodes = onnx.load(path, load_external_data=False).graph.node
        table[exporter]["nodes"] = sum(node.op_type != "Constant" for node in nodes)
        table[exporter]["run ms"] = statistics.median(latencies[exporter])
    return table


def plot(tables: dict[str, dict[str, Figures]], path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    exporters = list(next(iter(tables.values())))
    height = 0.8 / len(exporters)
    for index, exporter in enumerate(exporters):
        seconds = [table[exporter]["seconds"] for table in tables.values()]
        places = numpy.arange(len(tables)) + (index + 0.5) * height - 0.4
        axes.bar_label(axes.barh(places, seconds, height, label=EXPORTERS[exporter]), fmt="%.2f", padding=3)
    axes.set_yticks(range(len(tables)), list(tables))
    axes.set(xscale="log", xlabel="Seconds to export, imports included (log scale)")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(exporters), frameon=False)
    figure.savefig(path)


def peers(options: argparse.Namespace, folder: Path) -> bool:
    print("| Model | Exporter | Seconds | Extra MB | Nodes | Run, ms |\n| --- | --- | --- | --- | --- | --- |")
    tables = {}
    for name in options.models:
        tables[name] = compare(name, options.exporters, options.repeats, folder)
        for exporter, figures in tables[name].items():
            print("| {} | {} | {:.2f} | {:.0f} | {} | {:.1f} |".format(name, exporter, *figures.values()), flush=True)
    if options.plot:
        plot(tables, options.plot)
    return True


def depth(options: argparse.Namespace, folder: Path) -> bool:
    path = folder / "model.onnx"
    shallow, deep = (fastest_export("popgen", f"llama-{n}", path, options.repeats)["seconds"] for n in (30, 300))
    verified_run(path)
    print(f"30 layers: {shallow:.2f} s; 300 layers: {deep:.2f} s; {deep / shallow:.1f} times (at most 11)")
    return deep <= 11 * shallow


def large(options: argparse.Namespace, folder: Path) -> bool:
    path = folder / "model.onnx"
    figures = fastest_export("popgen", "linear-5gb", path, options.repeats)
    verified_run(path)
    size = Path(f"{path}.data").stat().st_size / 2**30
    print(f"{size:.1f} GB of weights: {figures['seconds']:.1f} s, {figures['extra MB']:.0f} extra MB (under 500); runs")
    return figures["extra MB"] < 500


def disk(options: argparse.Namespace, folder: Path) -> bool:
    """A model that is mostly weights, beside writing those weights and nothing else."""
    seconds = {}
    for index, way in enumerate((*PLAIN_WRITES, "popgen")):
        os.sync()  # What an earlier way left in the page cache must not slow this one.
        paths = (folder / f"{index}-{count}.onnx" for count in range(options.repeats))
        seconds[way] = min(fastest_export(way, "bert-base", path, 1)["seconds"] for path in paths)
    ratio = seconds["popgen"] / seconds["plain write"]
    print(*(f"{way}: {taken:.2f} s;" for way, taken in seconds.items()), f"{ratio:.1f} times a plain write (at most 2)")
    return ratio <= 2


def main() -> None:
    checks = {"peers": peers, "depth": depth, "large": large, "disk": disk}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--models", nargs="+", choices=COMPARED, default=COMPARED)
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=list(EXPORTERS))
    parser.add_argument("--repeats", type=int, default=1, help="exports of each model; the fastest counts")
    parser.add_argument("--plot", type=Path, help="where `peers` draws the export times")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        raise SystemExit(not checks[options.check](options, Path(folder)))


if __name__ == "__main__":
    main()
