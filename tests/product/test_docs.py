"""The examples of the README and the manual run, and their links lead somewhere."""

import re

import pytest
import torch

from popgen._paths import ROOT
from popgen.codegen.analysis import analyse
from tests.codegen.language import PRELUDE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@torch.library.custom_op("my_library::scaled_shift", mutates_args=())
def scaled_shift(x: torch.Tensor, by: float) -> torch.Tensor:
    return x * 2 + by


def is_spec(code):
    return "popgen.api" in code or code.startswith(("@spec", "@gradient", "expand(", "convert("))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for index, code in enumerate(examples(page)):
        if is_spec(code):
            (tmp_path / f"spec{index}.py").write_text(PRELUDE + code, encoding="utf-8")
            assert analyse([tmp_path / f"spec{index}.py"]).library.lowerings
        else:
            exec(compile(code, f"{page.name}, example {index}", "exec"), scope)


def test_each_link_has_its_file_and_the_readme_lists_each_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text(encoding="utf-8")] == []
