"""The examples of the README and the manual run, and their links lead somewhere."""

import gc
import inspect
import re
import sys

import pytest
import torch
from mkdocs.commands.build import build
from mkdocs.config import load_config

import popgen
from popgen import helpers
from popgen._paths import ROOT
from popgen.trace.errors import Fix
from tests.product import manual

DOCS = ROOT / "docs"
FIXES = DOCS / "tasks/fix-an-export.md"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]


def read(page):
    return page.read_text(encoding="utf-8")


def with_examples():
    for page in PAGES:
        if page != FIXES and not read(page).startswith("<!-- Generated") and manual.blocks(read(page)):
            marks = [pytest.mark.xdist_group("cpp")] if "$ cmake" in read(page) else []
            yield pytest.param(page, id=page.relative_to(ROOT).as_posix(), marks=marks)


@pytest.fixture
def scope(tmp_path, monkeypatch):
    """A reader's Python session, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(gc, "freeze", lambda: None)  # `popgen generate` expects its process to end.
    torch.manual_seed(0)
    return {"__name__": "example"}


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_of_a_page_run_in_order(page, scope):
    for block in manual.blocks(read(page)):
        manual.run(block, scope)


INTRODUCTION, *ENTRIES = read(FIXES).split("\n## ")


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: manual.anchor(entry.partition("\n")[0]))
def test_a_model_is_refused_before_its_fix_and_verifies_after(entry, scope):
    for block in manual.blocks(INTRODUCTION):
        manual.run(block, scope)
    before, after = (block for block in manual.blocks(entry) if block.language == "python")
    with pytest.raises(popgen.PopgenError) as refusal:
        manual.run(before, scope)
    assert not isinstance(refusal.value, popgen.InternalError)
    anchor = manual.anchor(entry.partition("\n")[0])
    assert re.findall(r"docs/tasks/fix-an-export\.md#([\w-]+)", str(refusal.value)) == [anchor]
    assert "verify=True" in after.code
    manual.run(after, scope)


def test_each_kind_of_refusal_has_an_entry():
    assert set(Fix) - set(manual.anchors(FIXES)) == set()


def test_the_readme_shows_the_spec_of_its_generated_code():
    spec, python, cpp = (block.code for block in manual.blocks(read(PAGES[0]))[2:5])
    assert f"# {spec}" + python.removeprefix("# Generated\n") in manual.generated_code("python")
    assert f"// {spec}" + cpp.removeprefix("// Generated\n") in manual.generated_code("cpp")


def test_the_readme_repeats_only_figures_that_the_manual_has():
    measured = read(DOCS / "understand/performance.md") + read(DOCS / "understand/testing.md")
    comparison = read(PAGES[0]).split("\n## ")[1]
    figures = re.compile(r"\d+(?:[.,]\d+)*")
    assert set(figures.findall(comparison)) <= set(figures.findall(measured))


def test_the_site_builds_without_a_warning(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path), strict=True))
    assert (tmp_path / "learn/first-model/index.html").exists()


def leads_somewhere(folder, link):
    path, _, anchor = link.partition("#")
    return (folder / path).exists() and (not anchor or anchor in manual.anchors(folder / path))


def test_each_link_works_on_a_git_host():
    broken = [
        (page.name, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", manual.prose(read(page)))
        if not leads_somewhere(page.parent, page.name + link if link.startswith("#") else link)
    ]
    assert broken == []


def test_each_page_that_the_source_names_exists():
    folders = ("popgen", "op_specs", "targets", "examples", "benchmarks", "tools", "tests")
    source = "".join(read(path) for folder in folders for path in (ROOT / folder).rglob("*.py"))
    links = set(re.findall(r"\bdocs/\w+/[\w-]+\.md(?:#[\w-]+)?", source))
    assert links
    assert [link for link in links if not leads_somewhere(ROOT, link)] == []


def test_the_contents_list_each_page():
    pages = [page.relative_to(DOCS).as_posix() for page in DOCS.glob("*/*.md")]
    assert [page for page in pages if f"]({page})" not in read(DOCS / "README.md")] == []


def test_the_references_describe_each_helper_and_each_argument_of_export():
    assert [name for name in helpers.__all__ if f"| `{name}(" not in read(DOCS / "reference/helpers.md")] == []
    arguments = set(inspect.signature(popgen.export).parameters) - {"torch_options"}
    assert [name for name in arguments if f"`{name}`" not in read(DOCS / "reference/export.md")] == []
