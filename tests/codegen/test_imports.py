"""How a spec file imports the files beside it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import popgen
from popgen.codegen.driver import generate
from tests.codegen.language import errors, write_spec


def project(folder, statement, factor="FACTOR", **files):
    for name, text in files.items():
        (path := folder / f"{name.replace('_in_', '/')}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return write_spec(folder, f'{statement}\nexpand("relu", lambda x: x * {factor})')


def factor(specs):
    return popgen.export(torch.relu, (torch.ones(()),), specs=specs)(torch.ones(())).item()


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("import near", "near.FACTOR"),
        ("from near import *", "FACTOR"),
        ("from bare import inner", "inner.FACTOR"),
        ("import bare.inner", "bare.inner.FACTOR"),
        ("import bare.inner as inner", "inner.FACTOR"),
        ("from bare.inner import FACTOR", "FACTOR"),
        ("from whole import FACTOR", "FACTOR"),
        ("from whole import inner", "inner.FACTOR"),
        ("from .whole import FACTOR", "FACTOR"),
        ("from . import near", "near.FACTOR"),
    ],
)
def test_a_spec_file_imports_its_neighbours(statement, name, tmp_path):
    files = {
        "near": "FACTOR = 3",
        "bare_in_inner": "from near import FACTOR",
        "whole_in___init__": "from .inner import FACTOR",
        "whole_in_inner": "from bare.inner import FACTOR",
    }
    path = sys.path.copy()
    assert factor(project(tmp_path, statement, name, **files)) == 3
    assert sys.path == path and not {"near", "bare", "whole"} & set(sys.modules)


def test_a_change_in_a_neighbour_shows_in_the_next_export(tmp_path):
    assert [factor(project(tmp_path, "from near import FACTOR", near=f"FACTOR = {n}")) for n in (2, 3)] == [2, 3]


def test_threads_get_their_own_neighbours_of_one_name(tmp_path):
    specs = [project(tmp_path / str(n), "from near import FACTOR", near=f"FACTOR = {n}") for n in range(2, 6)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(factor, specs)) == [2, 3, 4, 5]


def test_a_neighbour_hides_no_installed_package(tmp_path):
    files = dict.fromkeys(["numpy", "popgen_in___init__", "math"], "raise ValueError")
    assert factor(project(tmp_path, "import numpy; FACTOR = len(numpy.zeros(3))", **files)) == 3


def test_a_bare_folder_on_the_path_hides_no_neighbour(tmp_path, monkeypatch):
    (tmp_path / "elsewhere/near").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    assert factor(project(tmp_path, "from near import FACTOR", near="FACTOR = 3")) == 3


def test_a_neighbour_is_an_ordinary_module(tmp_path):
    near = """
from __future__ import annotations
import dataclasses

@dataclasses.dataclass
class Settings:
    factor: int = 3

if __name__ == "__main__":
    Settings().generate()
"""
    assert factor(project(tmp_path, "import near; FACTOR = near.Settings().factor", near=near)) == 3


def test_a_file_deep_in_a_folder_of_specs_imports_from_its_top(tmp_path):
    (tmp_path / "near.py").write_text("FACTOR = 3")
    (tmp_path / "deep").mkdir()
    project(tmp_path / "deep", "from near import FACTOR")
    assert factor(tmp_path) == 3


def test_an_error_in_a_neighbour_is_placed_there(tmp_path):
    spec = project(tmp_path, "import near", near="\n\n1 / 0")
    assert errors(spec) == ["3:1: running the file fails: ZeroDivisionError: division by zero"]


@pytest.mark.parametrize("on_path", [False, True])
def test_the_dependency_file_lists_neighbours(on_path, tmp_path, monkeypatch):
    if on_path:
        monkeypatch.syspath_prepend(tmp_path)
    name = f"listed_{on_path}"
    files = {name: f"from {name}_too import FACTOR", f"{name}_too": "FACTOR = 3"}
    generate([project(tmp_path, f"from {name} import FACTOR", **files)], tmp_path / "out", depfile=tmp_path / "d")
    assert all(f"{tmp_path}/{file}.py" in (tmp_path / "d").read_text() for file in files)
