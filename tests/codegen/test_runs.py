"""Spec files that register operators with PyTorch, which cannot run twice in a process."""

import importlib
import itertools
import sys

import pytest
import torch

import popgen
from popgen.cli import main
from tests.codegen.language import write_spec

CUSTOM_OP = """
import torch
@torch.library.custom_op("NAME::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x + x
"""
DEFINE = """
import torch
torch.library.define("NAME::twice", "(Tensor x) -> Tensor")
torch.library.impl("NAME::twice", "default", lambda x: x + x)
"""
LIBRARY = """
from torch.library import Library
library = Library("NAME", "DEF")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x + x, "CompositeExplicitAutograd")
"""
RULE = 'expand("NAME::twice", lambda x: x * 2)\n'
EACH_WAY = pytest.mark.parametrize("definition", [CUSTOM_OP, DEFINE, LIBRARY], ids=["custom_op", "define", "Library"])
_NAMES = itertools.count()


@pytest.fixture
def name():
    return f"runs_{next(_NAMES)}"


@pytest.fixture
def write(name, tmp_path):
    return lambda text, file=f"{name}.py": write_spec(tmp_path, text.replace("NAME", name), file)


def exported(name, **options):
    x = torch.ones(())
    return popgen.export(lambda x: getattr(torch.ops, name).twice(x), (x,), **options)(x).item()


@EACH_WAY
def test_a_file_that_defines_its_operator_serves_many_exports(definition, name, write):
    spec = write(definition + RULE)
    assert [exported(name, specs=spec, verify=True) for _ in range(3)] == [2, 2, 2]


@EACH_WAY
def test_python_may_have_imported_the_file_already(definition, name, write, tmp_path, monkeypatch):
    spec = write(definition + RULE)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module(name)
    assert [exported(name, specs=spec, verify=True) for _ in range(2)] == [2, 2]


@EACH_WAY
@pytest.mark.parametrize("imported", [False, True])
def test_popgen_test_passes_on_it(definition, imported, name, write, capsys, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    spec = str(write(definition + 'expand("NAME::twice", lambda x: x if x.dtype == DType.bool else x * 2)'))
    with pytest.raises(SystemExit) as stop:
        main(["test", f"{name}::twice", "--specs", spec, *["--import", spec] * imported])
    assert stop.value.code == 0
    assert "float32: 5 pass, 0 wrong, 0 refused" in capsys.readouterr().out


def test_a_target_defines_its_operator_though_specs_read_it_again(name, write, tmp_path):
    (tmp_path / "target").mkdir()
    write(DEFINE + RULE, "target/rules.py")
    assert exported(name, target=tmp_path / "target", specs=write(RULE.replace("2", "3"))) == 3


def test_the_rules_can_change_where_a_neighbour_has_the_definition(name, write):
    write(DEFINE, "definitions.py")
    assert [exported(name, specs=write("import definitions\n" + RULE.replace("2", n))) for n in "23"] == [2, 3]


def test_a_change_in_the_file_or_its_neighbour_is_never_missed(name, write):
    def result(factor, sign):
        write(f"FACTOR = {factor}", "near.py")
        return exported(name, specs=write(f"from near import FACTOR{CUSTOM_OP}{RULE.replace('2', sign + 'FACTOR')}"))

    assert [result(2, ""), result(3, ""), result(3, "-")] == [2, 3, -3]


def test_a_change_that_the_imported_module_lacks_is_not_missed(name, write, tmp_path, monkeypatch):
    write(CUSTOM_OP + "FACTOR = 2\n" + RULE.replace("2", "FACTOR"))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module(name)
    assert exported(name, specs=write(CUSTOM_OP + "FACTOR = 3\n" + RULE.replace("2", "FACTOR"))) == 3


def test_a_changed_file_that_pytorch_refuses_says_what_to_do(name, write):
    exported(name, specs=write(DEFINE + RULE))
    with pytest.raises(popgen.PopgenError, match="start Python again"):
        exported(name, specs=write(DEFINE + RULE.replace("2", "3")))


def test_a_file_that_failed_in_a_cycle_of_imports_fails_again(name, write):
    write(f"import NAME{CUSTOM_OP}", "definitions.py")
    spec = write(f"import definitions\n{RULE}1 / 0")
    for _ in range(2):
        with pytest.raises(popgen.PopgenError, match="ZeroDivisionError"):
            exported(name, specs=spec)


def test_any_other_file_runs_afresh(write, monkeypatch):
    spec = write('import os, torch; FACTOR = int(os.environ["FACTOR"]); expand("relu", lambda x: x * FACTOR)')
    for factor in (2, 3):
        monkeypatch.setenv("FACTOR", str(factor))
        assert popgen.export(torch.relu, (torch.ones(()),), specs=spec)(torch.ones(())) == factor
