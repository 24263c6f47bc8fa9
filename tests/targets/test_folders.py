"""What a target's folder can hold: `target.yaml`, a writer and a runner."""

import io
import os
import re

import pytest
import torch

import popgen
from popgen.errors import InternalError, PopgenError, SpecError
from tests.targets.folders import BACK, IMPORTS, YAML, operators, target

X = torch.tensor([0.5, -1.0, 2.0])


def refusal(function, *arguments, **options):
    with pytest.raises(PopgenError) as caught:
        function(*arguments, **options)
    assert not isinstance(caught.value, InternalError)
    return str(caught.value)


def with_writer(folder, body, yaml=YAML):
    return target(folder, yaml=yaml, back=f"{BACK}\ndef write(graph, path):\n    {body}\n")


def test_a_target_writes_its_own_file_to_a_path_or_a_stream(tmp_path):
    folder = target(tmp_path / "caf\u00e9 target", yaml="\ufeff" + YAML.replace("\n", "\r\n"))
    result = popgen.export(lambda x: x.exp() + x, (X,), tmp_path / "out.txt", target=folder, verify=True)
    result.save(stream := io.BytesIO())
    assert (tmp_path / "out.txt").read_bytes() == stream.getvalue() == b"exp\nadd\n"
    assert str(result).startswith("target caf\u00e9 target, 2 nodes")
    assert "writes no ONNX" in refusal(lambda: result.model_proto)


def test_the_other_files_of_a_writer_land_beside_the_result(tmp_path):
    body = "path.write_text(str(graph.options['external_data'])); path.with_suffix('.bin').write_text('weights')"
    (out := tmp_path / "out").mkdir()
    result = popgen.export(torch.exp, (X,), out / "a.txt", target=with_writer(tmp_path / "t", body), external_data=True)
    assert {path.name: path.read_text() for path in out.iterdir()} == {"a.txt": "True", "a.bin": "weights"}
    assert "needs a path" in refusal(result.save, io.BytesIO())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("path.write_text('half'); 1 / 0", r"back\.py:\d+: `back.py:write` of the target `t` fails: ZeroDivisionError"),
        (
            "path.write_text('half'); raise graph.nodes[0].refusal('no.')",
            r"test_folders\.py:\d+ in .*aten::exp.*: no",
        ),
        ("open('no_header.txt')", r"back\.py:\d+: .* fails: FileNotFoundError: .*no_header\.txt"),
        ("pass", "did not write the file"),
    ],
)
def test_a_writer_that_fails_is_blamed_and_leaves_the_earlier_file(tmp_path, body, message):
    (out := tmp_path / "out").mkdir()
    (out / "a.txt").write_text("earlier")
    folder = with_writer(tmp_path / "t", body)
    assert re.search(message, refusal(popgen.export, lambda x: x.exp(), (X,), out / "a.txt", target=folder))
    assert {path.name: path.read_text() for path in out.iterdir()} == {"a.txt": "earlier"}


def test_an_edit_of_the_writer_takes_effect_at_once(tmp_path):
    for number, text in enumerate(("first", "the second")):
        folder = with_writer(tmp_path / "t", f"path.write_text({text!r})")
        os.utime(folder / "back.py", (number, number))
        popgen.export(torch.exp, (X,), tmp_path / "a.txt", target=folder)
        assert (tmp_path / "a.txt").read_text() == text


def test_verification_names_the_call_that_a_target_gets_wrong(tmp_path):
    folder = target(tmp_path / "t", "rewrite(op.neg)(lambda x: 1 - x)")
    message = refusal(popgen.export, lambda x: x.exp().neg().exp(), (X,), target=folder, verify=True)
    assert "aten::neg.default is the first call that differs" in message and "`neg` in rules.py" in message


def test_a_run_refuses_inputs_that_the_graph_does_not_take(tmp_path):
    result = popgen.export(torch.exp, (X,), target=target(tmp_path / "t"))
    assert "is float64[3], but the graph takes float32[3]" in refusal(result, X.double())
    assert "is float32[2], but" in refusal(result, X[:2])


def test_a_target_without_a_writer_or_a_runner_still_gives_its_graph(tmp_path):
    folder = target(tmp_path / "t", yaml="")
    result = popgen.export(torch.exp, (X,), target=folder)
    assert operators(result) == ["exp"]
    assert "no `runner`" in refusal(result, X) and "no `writer`" in refusal(result.save, tmp_path / "a")


def test_a_target_extends_another_with_its_operators_options_steps_and_facts(tmp_path):
    base = target(tmp_path / "base", "rewrite(op.neg, group='negation')(lambda x: 0 - x)")
    (base / "operators.yaml").write_text("twice: {inputs: {x: T}, dtypes: {T: [float32]}, shape: same}")
    yaml = """
        extends: ../base
        options: {doubling: false}
        facts: {is_input: "code.py:is_input"}
        steps: [{rules: mine}, legalise, drop_identities]
        check: code.py:check
    """
    rules = """
        @rewrite(op.add, stage="mine")
        def doubled(a, b):
            return op.twice(a) if a is b and option("doubling") and fact("is_input", a) else None
    """
    code = """
        def is_input(program, value):
            return value.node is None

        def check(graph):
            if len(graph.nodes) > 3:
                raise graph.nodes[3].refusal("too long")
    """
    child = target(tmp_path / "child", rules, yaml, code=code)

    def model(x):
        y = -(x + x)
        return y + y

    on = {"target_options": {"doubling": True}}
    assert operators(popgen.export(model, (X,), target=child, verify=True)) == ["add", "sub", "add"]
    assert operators(popgen.export(model, (X,), target=child, verify=True, **on)) == ["twice", "sub", "add"]
    assert "too long" in refusal(popgen.export, lambda x: model(x).exp(), (X,), target=child)
    assert "Did you mean `doubling`" in refusal(popgen.export, model, (X,), target=child, target_options={"dubling": 1})
    assert "of type bool" in refusal(popgen.export, model, (X,), target=child, target_options={"doubling": "yes"})


def test_a_training_step_runs_with_the_runner_of_its_target(tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.tensor(0.5))

        def forward(self, x):
            return (self.weight * x).exp()

    model, x = Model(), torch.tensor(2.0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    folder = target(tmp_path / "t", "rewrite(op.neg)(lambda x: 0 - x)")
    step = popgen.export_training_step(model, (x,), optimizer=optimizer, target=folder)
    for _ in range(3):
        optimizer.zero_grad()
        (loss := model(x)).backward()
        optimizer.step()
        torch.testing.assert_close(step(x), loss.detach())
    torch.testing.assert_close(step.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("sufix: .txt", "did you mean `suffix`"),
        ("extends: onx", "did you mean `onnx`"),
        ("extends: .", "extends itself"),
        ("legal: {subb: float}", "did you mean `sub`"),
        ("legal: {add: flaot}", "did you mean `float`"),
        ("legal: {add: float, sub add: integer}", "`add` appears twice"),
        ("legal: {add: {since: x}}", "whole number"),
        ("writer: missing.py:write", "no file missing.py"),
        ("writer: write", "names no function"),
        ("opsets: 17", "the first and the last"),
        ("[", "malformed YAML"),
    ],
)
def test_a_mistake_in_target_yaml_is_placed(tmp_path, yaml, message):
    with pytest.raises(SpecError, match=r"target\.yaml:\d+:\d+: error") as caught:
        popgen.export(torch.exp, (X,), target=target(tmp_path / "t", yaml=yaml))
    assert message in str(caught.value)


def test_a_folder_of_the_first_release_keeps_its_name_and_its_file_of_operators(tmp_path, monkeypatch):
    """There was no target `core` then, and `target.yaml` was a name like any other."""
    (folder := tmp_path / "core").mkdir()
    (folder / "target.yaml").write_text("swish: {inputs: {x: T}, dtypes: {T: [float32]}, shape: same}")
    (folder / "rules.py").write_text(IMPORTS + "spec('silu')(lambda x: op.swish(x))")
    monkeypatch.chdir(tmp_path)
    nodes = popgen.export(lambda x: torch.nn.functional.silu(x).expm1(), (X,), target="core").model_proto.graph.node
    assert (nodes[0].domain, nodes[0].op_type) == ("custom", "swish")
    assert {node.domain for node in nodes[1:]} == {""}


def test_only_a_target_that_writes_onnx_takes_the_onnx_operators_that_a_model_names(tmp_path):
    def named(x):
        return torch.onnx.ops.symbolic("acme::Exp", [x], dtype=x.dtype, shape=x.shape, version=1)

    def either(x):
        return named(x) if torch.onnx.is_in_onnx_export() else x.exp()

    folder = target(tmp_path / "t")
    assert operators(popgen.export(either, (X,), target=folder, verify=True)) == ["exp"]
    assert "has no ONNX operator `Exp`" in refusal(popgen.export, named, (X,), target=folder)


def test_the_lock_of_an_editor_is_no_file_of_the_target(tmp_path):
    folder = target(tmp_path / "t")
    (folder / ".#rules.py").symlink_to("user@host.1234")
    assert torch.allclose(popgen.export(torch.exp, (X,), target=folder)(X), X.exp())
