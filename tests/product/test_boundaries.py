"""Rules about the source that no linter holds."""

import ast
import re
import runpy
from pathlib import Path

import pytest
import torch

import popgen
from popgen.pytorch import private

ROOT = Path(popgen.__file__).parent
TREES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}
PRIVATE_PATH = re.compile(r"torch(\.\w+)*\._(?!_)")


def paths(node):
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [f"{getattr(node, 'module', None) or ''}.{one.name}".lstrip(".") for one in node.names]
    return [ast.unparse(node)] if isinstance(node, ast.Attribute) and node.attr.startswith("_") else []


def test_only_one_module_imports_private_names_of_pytorch():
    found = {
        (file, path)
        for file, tree in TREES.items()
        for node in ast.walk(tree)
        for path in paths(node)
        if PRIVATE_PATH.match(path) and file != "pytorch/private.py"
    }
    assert not found


def test_only_one_package_reads_private_attributes_of_pytorch():
    holders = (torch.ones(1), torch.nn.Module(), torch.ops.aten.relu.default, torch.optim.SGD([torch.ones(1)]))
    theirs = {name for holder in holders for name in dir(holder) if re.match("_[a-z]", name)}
    found = {
        (file, ast.unparse(node))
        for file, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in theirs and not file.startswith("pytorch/")
        if ast.unparse(node.value) != "self" and not file.startswith(("ir/", "codegen/", "_files/"))
    }
    assert not found


def test_every_private_name_is_used():
    nodes = [node for tree in TREES.values() for node in ast.walk(tree)]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    assert {name for name in vars(private) if not name.startswith("__")} <= used


def test_missing_private_names_give_one_error(monkeypatch):
    monkeypatch.delattr(torch._C, "_DisableAutocast")
    monkeypatch.delattr(torch.nn.functional, "_verify_batch_size")
    monkeypatch.delattr(torch.nn.Module, "_call_impl")
    with pytest.raises(
        popgen.PopgenError, match=r"lacks .*_DisableAutocast, .*_verify_batch_size, .*_call_impl.*Install"
    ):
        runpy.run_path(private.__file__)


def test_every_refusal_of_the_tracer_gives_a_way_out():
    calls = [(file, node) for file, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    refusals = [(file, call) for file, call in calls if getattr(call.func, "attr", "") == "refuse" and "trace/" in file]
    assert refusals
    assert not [(file, call.lineno) for file, call in refusals if len(call.args) < 2]
