"""Makes small targets, whose file is a list of calls to NumPy."""

import textwrap

IMPORTS = """\
from popgen.api import DType, require, rewrite, shape_rule, spec
from popgen.helpers import *
from popgen.operatorfactory import op
"""

YAML = """\
suffix: .txt
writer: back.py:write
runner: back.py:load
steps: [{rules: fuse}, legalise, drop_identities]
legal:
  others: none
  add sub mul div exp log max identity: [float32, float64, int64]
  cast: any
"""

BACK = """\
import numpy

NAMES = {"sub": "subtract", "mul": "multiply", "div": "divide", "max": "maximum", "neg": "negative", "twice": "add"}


def write(graph, path):
    path.write_text("".join(f"{node.op}\\n" for node in graph.nodes))


def load(path, graph):
    def run(arrays):
        values = dict(zip(graph.inputs, arrays, strict=True))

        def read(value):
            return values[value] if value in values else value.array()

        for node in graph.nodes:
            inputs, (output,) = [read(x) for x in node.inputs] * (2 if node.op == "twice" else 1), node.outputs
            function = numpy.asarray if node.op == "cast" else getattr(numpy, NAMES.get(node.op, node.op))
            values[output] = function(*inputs).astype(output.numpy_dtype)
        return [read(x) for x in graph.outputs]

    return run
"""


def target(folder, rules="", yaml=YAML, **files):
    """`files` are further Python files, by their stems."""
    folder.mkdir(exist_ok=True)
    (folder / "target.yaml").write_text(textwrap.dedent(yaml), encoding="utf-8")
    for stem, text in ({"back": BACK, "rules": IMPORTS + textwrap.dedent(rules)} | files).items():
        (folder / f"{stem}.py").write_text(textwrap.dedent(text), encoding="utf-8")
    return folder


def operators(result):
    return [node.op for node in result.graph.walk()]
