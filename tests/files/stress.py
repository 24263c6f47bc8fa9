"""Races and kills saves of one path, which must always hold one whole model: `python -m tests.files.stress`."""

import argparse
import contextlib
import os
import random
import signal
import tempfile
import time
import traceback
from pathlib import Path

import numpy
import onnx

from popgen import onnx_writer
from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value, Weight


def save(path, number, external=True, elements=4096):
    """A model whose graph and weights both say `number`. Mixed with another, it loads and gives wrong results."""
    ir = Builder()
    weight = Value(DType.float32, [elements], name="w")
    ir.program.weights["w"] = Weight(weight, numpy.full(elements, number, "float32"))
    ir.graph.outputs, ir.program.output_names = [op.neg(ir, weight)], [f"y{number}"]
    onnx_writer.save(ir.program, path, external_data=external)


def number_in(path):
    """The number of the model at `path`, which must be whole."""
    graph = onnx.load(path).graph
    number, weights = int(graph.output[0].name[1:]), onnx.numpy_helper.to_array(graph.initializer[0])
    assert (weights == number).all(), f"the graph of model {number} has the weights of {set(weights.tolist())}"
    return number


def start(work):
    """The id of a new process that calls `work`."""
    if child := os.fork():
        return child
    status = 1
    try:
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def ending(child):
    """The exit status, or minus the signal."""
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def pause_before_renames(seed):
    """Widens the moments between the steps of a save, where a race or a kill can do harm."""
    rename, pauses = os.replace, random.Random(seed)

    def paused(source, target):
        time.sleep(pauses.uniform(0, 0.004))
        rename(source, target)

    os.replace = paused


def race(folder, rounds, writers=2):
    """In each round, all writers save at once. Every third round starts with no file."""
    path = folder / "m.onnx"
    for turn in range(rounds):
        numbers = range(turn * writers, (turn + 1) * writers)
        for file in folder.iterdir() if turn % 3 == 0 else ():
            file.unlink()
        gate, opener = os.pipe()

        def work(number, gate=gate):
            pause_before_renames(number)
            os.read(gate, 1)
            save(path, number)

        children = [start(lambda number=number: work(number)) for number in numbers]
        os.write(opener, bytes(writers))
        endings = [ending(child) for child in children]
        os.close(gate)
        os.close(opener)
        assert endings == [0] * writers and number_in(path) in numbers
        assert sorted(os.listdir(folder)) == ["m.onnx", "m.onnx.data"]


def kill(folder, rounds, seed=0):
    """Kill a process that saves over and over. Returns how many kills came between the renames of a save."""
    path, moments, between = folder / "m.onnx", random.Random(seed), 0
    save(path, 0)
    for turn in range(rounds):

        def work(turn=turn):
            pause_before_renames(turn)
            for count in range(1, 1000):
                save(path, turn * 1000 + count, external=count % 5 != 0, elements=1 << 16)

        child = start(work)
        time.sleep(moments.uniform(0, 0.1))
        os.kill(child, signal.SIGKILL)
        assert ending(child) == -signal.SIGKILL
        number_in(path)
        between += b".popgen-" in path.read_bytes()
    save(path, 1)
    assert number_in(path) == 1 and sorted(os.listdir(folder)) == ["m.onnx", "m.onnx.data"]
    return between


@contextlib.contextmanager
def new_folder(parent):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--races", type=int, default=400)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", help="where to save, to try another file system")
    options = parser.parse_args()
    with new_folder(options.folder) as folder:
        race(folder, options.races)
    print(f"{options.races} races: one whole model after each, and no other file")
    with new_folder(options.folder) as folder:
        between = kill(folder, options.kills, options.seed)
    print(f"{options.kills} kills, {between} of them between renames: one whole model after each")


if __name__ == "__main__":
    main()
