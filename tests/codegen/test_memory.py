"""After any change to a spec, the generator writes what it would with no cache."""

import os
import shutil
import subprocess
import sys

import pytest

from popgen._paths import ROOT, SPECS
from popgen.codegen import driver
from popgen.codegen.analysis import analyse
from popgen.codegen.check.functions import Checker
from popgen.codegen.memory import Memory
from popgen.codegen.render import Templates
from popgen.errors import SpecError
from popgen.pytorch.schemas import Catalogue
from tests.codegen.language import PRELUDE

FILES = {
    "shared.py": """
SCALE = 2
AXES = [0, 1]

def halved(x):
    return x / SCALE

def count(x):
    return x.rank

def applied(function, x, by=3):
    return function(x) + by

def unused(x):
    return x
""",
    "rules.py": """
from . import shared
from .shared import applied, count, halved

expand("relu", lambda x: halved(x) * count(x))
expand("sigmoid", lambda x: halved(x) * count(x))
expand("tanh", lambda x: op.reduce_sum(applied(halved, x), shared.AXES))
expand("sin", lambda x: op.sin(x)); expand("cos", lambda x: op.cos(x))
forward("abs", "relu")
for name, k in [("exp", 1), ("log", 2)]:
    expand(name, lambda x: x * k)

@rewrite(op.neg, on="any")
def negated(x):
    return 0 - halved(x)
""",
    "slopes.py": """
from .shared import halved

gradient("relu")(lambda grad, y: grad * 7)

@gradient(halved)
def slope(grad, y):
    return halved(grad)
""",
}
CHANGES = [
    ("shared.py", "SCALE = 2", "SCALE = 2.0"),
    ("shared.py", "AXES = [0, 1]", "AXES = [0]"),
    ("shared.py", "x / SCALE", "x * SCALE"),
    ("shared.py", "return x.rank", "return x.shape[0]"),
    ("shared.py", "by=3", "by=4"),
    ("shared.py", "def count(x):", 'def count(x: Tensor):\n    """Its first size."""'),
    ("rules.py", '"sigmoid", lambda x: halved(x) * count(x)', '"sigmoid", lambda x: halved(x)'),
    ("rules.py", "applied(halved", "applied(op.exp"),
    ("rules.py", "import applied, count, halved", "import applied, count, unused as halved"),
    ("rules.py", "unused as halved", "halved"),
    ("rules.py", "op.cos(x)", "op.tan(x)"),
    ("rules.py", '("log", 2)', '("log", 1)'),
    ("rules.py", 'forward("abs", "relu")', 'forward("abs", "sin")'),
    ("rules.py", "lambda x: op.sin(x)", "lambda y: op.sin(y)"),
    ("rules.py", "rewrite(op.neg,", "rewrite(op.neg, priority=2,"),
    ("slopes.py", "grad * 7", "grad * 8"),
    ("slopes.py", 'gradient("relu")', 'gradient("sin")'),
    ("slopes.py", "return halved(grad)", "return grad"),
    ("slopes.py", "@gradient(halved)\n", ""),
]


@pytest.fixture
def specs(tmp_path, monkeypatch):
    monkeypatch.setenv("POPGEN_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "specs").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(PRELUDE + text)
    return folder


def change(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def generated(folder, memory=None, templates=Templates()):  # noqa: B008
    files = driver.render(analyse([folder], memory=memory).library, templates, driver.LANGUAGES)
    if memory:
        memory.keep()
    return files


@pytest.mark.slow
def test_each_change_gives_what_a_full_run_does(specs):
    before = generated(specs, Memory())
    for file, old, new in CHANGES:
        change(specs / file, old, new)
        after = generated(specs, Memory())
        assert after == generated(specs), new
        assert after != before, new
        before = after


def test_only_what_a_change_reaches_is_checked_again(specs, monkeypatch):
    generated(specs, Memory())
    checked, instantiate = [], Checker._instantiate
    monkeypatch.setattr(Checker, "_instantiate", lambda *given: checked.append(given[2]) or instantiate(*given))
    change(specs / "shared.py", "return x.rank", "return x.rank + 1\n\n# Each later line moves.")
    generated(specs, Memory())
    assert checked == ["count"]


def test_an_error_is_reported_each_time(specs):
    generated(specs, Memory())
    change(specs / "shared.py", "x.rank", "x.rnak")
    for _ in range(2):
        with pytest.raises(SpecError, match="did you mean `rank`"):
            generated(specs, Memory())


def test_a_damaged_cache_counts_as_none(specs, tmp_path):
    wanted = generated(specs, Memory())
    for file in (tmp_path / "cache/checked").glob("*/*"):
        file.write_bytes(file.read_bytes()[:-9] + b"x")
    assert generated(specs, Memory()) == wanted


@pytest.mark.sweep
def test_a_change_to_a_built_in_spec_needs_no_torch_and_reaches_the_targets(tmp_path):
    for name in ("popgen", SPECS.name, "targets", "templates"):
        shutil.copytree(ROOT / name, tmp_path / name)

    def generate(*options):
        command = [sys.executable, "-X", "importtime", "-m", "popgen", "generate", *options]
        changed = {"POPGEN_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path), "POPGEN_GENERATED": ""}
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | changed, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stderr

    generate()
    change(tmp_path / "op_specs/aten/tensors.py", "op.range(0, n, 1)", "op.range(0, n + 0, 1)")
    change(tmp_path / "op_specs/aten/statistics.py", "int(unbiased)", "int(not unbiased)")
    change(tmp_path / "op_specs/aten/casts.py", "\nexpand(", '\nexpand("silu_backward", lambda g, x: g * x)\nexpand(')
    assert " torch\n" not in generate()
    generate("--check")


def test_a_completed_catalogue_answers_as_pytorch_does():
    ahead, asked = Catalogue(), Catalogue()
    ahead.complete()
    for operator in ("aten::silu_backward", "aten::lt", "aten::view"):
        for one, other in zip(ahead.overloads(operator), asked.overloads(operator), strict=True):
            assert one.__getstate__() == other.__getstate__()
            assert ahead.pointwise_result(one) == asked.pointwise_result(other)
    assert asked.has_asked and not ahead.has_asked
