"""Modules that load on first use act as if they had been imported."""

import importlib
import importlib.util
import re
import sys
from pathlib import Path

import pytest

import popgen
from popgen._deferred import WhenCalled


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "late").mkdir()
    (folder / "__init__.py").write_text("from popgen._deferred import defer_modules\ndefer_modules(globals())\n")
    (folder / "part.py").write_text("count = 0\ndef add(n):\n    global count\n    count += n\n    return count\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("late")
    for name in ("late", "late.part"):
        sys.modules.pop(name, None)


def test_module_loads_when_a_name_in_it_is_used_and_shares_its_globals(package):
    from late import part

    assert "late.part" not in sys.modules
    assert part.add(2) == part.count == sys.modules["late.part"].count == 2


def test_vars_of_a_module_that_is_not_loaded_yet_are_complete(package):
    assert "add" in vars(package.part)


def test_function_in_a_table_loads_its_module_when_it_is_called(package):
    add = WhenCalled(package.part).add
    assert "late.part" not in sys.modules
    assert add(n=3) == 3


def test_module_that_does_not_exist_fails_at_the_import(package):
    with pytest.raises(ImportError, match="absent"):
        from late import absent  # noqa: F401


def test_each_module_that_is_deferred_by_name_exists():
    sources = [path.read_text(encoding="utf-8") for path in Path(popgen.__file__).parent.rglob("*.py")]
    names = {name for text in sources for name in re.findall(r'Deferred\("([\w.]+)"\)', text)}
    assert names
    assert [name for name in names if not (name.startswith("popgen.") and importlib.util.find_spec(name))] == []
