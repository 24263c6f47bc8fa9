"""Generates a spec from its text, and runs what it lowers."""

import io
import itertools
import sys
import textwrap
import types

import numpy
import onnxruntime
import pytest

from popgen import onnx_writer, passes
from popgen.codegen.driver import generate
from popgen.errors import SpecError
from popgen.ir.backend import Backend
from popgen.ir.dtypes import DType

PRELUDE = "import math; from popgen.api import *; from popgen.helpers import *; from popgen.operatorfactory import *\n"
_PACKAGES = itertools.count()


def write_spec(folder, text, name="rules.py"):
    """The prelude takes line 1, so the first line of `text` is line 2."""
    path = folder / name
    path.write_text(PRELUDE + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def errors(*paths):
    """The headline of each error, as `line:column: message`."""
    out = paths[0].parent / "out"
    with pytest.raises(SpecError) as caught:
        generate(paths, out, ["python"])
    assert not out.exists()
    heads = (line.partition(": error: ") for line in str(caught.value).splitlines() if ": error: " in line)
    return [f"{':'.join(place.split(':')[-2:])}: {message}" for place, _, message in heads]


class Lowered:
    """A back end with the rules of `text`."""

    def __init__(self, folder, text):
        generate([write_spec(folder, text)], folder / "out", ["python"])
        self.code = (folder / "out/python/rules.py").read_text()
        package = types.ModuleType(f"language_test_{next(_PACKAGES)}")
        package.__path__ = [str(folder / "out/python")]
        sys.modules[package.__name__] = package
        self.package = package.__name__

    def program(self, name, *arguments, dynamic=False, meta=None):
        """Arrays are inputs; with `dynamic`, their first axis is the symbol `n`."""
        backend, given = Backend(packages=[self.package]), []
        n = backend.symbol("n", len(arguments[0])) if dynamic else None
        for index, argument in enumerate(arguments):
            if isinstance(argument, numpy.ndarray):
                shape = [n, *argument.shape[1:]] if dynamic else argument.shape
                argument = backend.input(f"x{index}", DType[argument.dtype.name], shape)
            given.append(argument)
        result, writes = backend.lower(name, given, meta_kernel=meta)
        outputs = [*(result if isinstance(result, list | tuple) else [result]), *(value for _, value in writes)]
        program = backend.finish(outputs)
        program.output_names = [f"y{index}" for index in range(len(outputs))]
        return program

    def run(self, name, *arguments, at=None, **options):
        """The outputs, as lists, on `at` or else on `arguments`."""
        program, file = self.program(name, *arguments, **options), io.BytesIO()
        passes.prepare(program)
        onnx_writer.save(program, file)
        session = onnxruntime.InferenceSession(file.getvalue())
        feeds = {one.name: (at or arguments)[int(one.name[1:])] for one in session.get_inputs()}
        results = [result.tolist() for result in session.run(None, feeds)]
        return results[0] if len(results) == 1 else results
