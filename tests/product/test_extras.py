"""The packages that only some users need, and the lower bounds of all."""

import re
import subprocess
import sys
import tomllib
import types

import pytest

import popgen
from popgen._extras import EXTRAS, require
from popgen._paths import ROOT
from popgen.exporting.verifying.runtime_release import MEASURED_ON

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["onnxruntime", "transformers", "pygraphviz", "expecttest"]))
import popgen, torch
from popgen.cli import main

result = popgen.export(torch.nn.ReLU(), (torch.ones(2),), "m.onnx")
for call in (result.verify, lambda: result(torch.ones(2))):
    try:
        call()
    except popgen.PopgenError as error:
        print(type(error).__name__, error, file=sys.stderr)
for command in ("export hf:name -o x --verify", "export hf:name -o x", "show m.onnx"):
    try:
        main(command.split())
    except SystemExit as stop:
        assert stop.code == 1
from popgen.maintaining.trying import samples_of
try:
    samples_of("tanh", torch.float32)
except popgen.PopgenError as error:
    print(error, file=sys.stderr)
"""


def test_each_dependency_has_a_lower_bound():
    assert all(">=" in one for one in PROJECT["dependencies"])


@pytest.mark.parametrize("package", EXTRAS)
def test_an_extra_installs_what_its_message_asks_for(package):
    extra = EXTRAS[package]
    (requirement,) = PROJECT["optional-dependencies"][extra.name]
    name, bound = requirement.split(">=")
    assert name == package and extra.oldest in ("", bound)
    assert not any(one.startswith(package) for one in PROJECT["dependencies"])


def test_the_runtime_that_remedies_were_measured_on_is_the_one_that_is_tested():
    assert f"onnxruntime=={MEASURED_ON}." in (ROOT / "constraints.txt").read_text()


@pytest.mark.slow
def test_without_extras_an_export_works_and_the_rest_names_its_extra(tmp_path):
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Internal" not in done.stderr, done.stderr
    assert re.findall(r"pip install 'popgen\[(\w+)\]'", done.stderr) == ["cpu", "cpu", "cpu", "hf", "show", "test"]


@pytest.mark.parametrize(
    ("package", "file", "version", "message"),
    [
        ("transformers", "x.py", "4.9.2", r"or later, but 4.9.2 is installed: pip install 'popgen\[hf\]'"),
        ("onnxruntime", None, "", "files are missing"),
    ],
)
def test_an_old_or_broken_package_is_refused(monkeypatch, package, file, version, message):
    monkeypatch.setitem(sys.modules, package, types.SimpleNamespace(__file__=file, __version__=version))
    with pytest.raises(popgen.PopgenError, match=message):
        require(package, "This")
