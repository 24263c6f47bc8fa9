"""`verify` passes a right graph, and says where a wrong one goes wrong."""

import functools
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import popgen
from popgen._paths import ROOT
from popgen.exporting import rules
from popgen.ir import backend
from tests.codegen.language import write_spec

X = torch.linspace(-1, 1, 6).view(2, 3)


def test_wrong_lowering_is_named_with_its_line_and_nothing_is_saved(monkeypatch, tmp_path):
    table = dict(backend.load_table())
    monkeypatch.setattr(
        backend, "load_table", lambda packages: table | {"aten::sin.default": table["aten::cos.default"]}
    )
    monkeypatch.setenv("POPGEN_BACKEND", "python")

    def model(x):
        y = (x + 1).sin()
        return y * 2

    with pytest.raises(
        popgen.PopgenError, match=r"aten::sin.default is the first call that differs.*\n +y = \(x \+ 1\)"
    ):
        popgen.export(model, X, tmp_path / "model.onnx", verify=True)
    assert not list(tmp_path.iterdir())


def test_second_size_catches_a_graph_that_is_right_for_the_example_only():
    def model(x):
        return x * (2 if torch.compiler.is_exporting() else x.shape[0])

    assert popgen.export(model, X).verify() == 0
    with pytest.raises(popgen.PopgenError, match=r"(?s)x\[3, 3\].*acts otherwise while it is exported"):
        popgen.export(model, X, dynamic_shapes=({0: "n"},), verify=True)


@pytest.mark.filterwarnings("error")
def test_second_size_keeps_to_the_assumptions():
    popgen.export(lambda x: x if x.shape[0] % 2 == 0 else -x, X, dynamic_shapes=({0: "n"},), verify=True)


def test_warns_where_no_other_size_works():
    def model(x):
        assert 1 < x.shape[0] < 3
        return x + 1

    with pytest.warns(UserWarning, match="no other sizes"):
        popgen.export(model, X, dynamic_shapes=({0: "n"},), verify=True)


def test_random_outputs_are_compared_by_shape_and_leave_the_generator_alone():
    before = torch.get_rng_state()
    assert popgen.export(lambda x: (x + torch.rand_like(x), x * 2), X).verify((X + 1,)) == 0
    assert torch.get_rng_state().equal(before)


def test_a_result_that_has_run_keeps_no_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model, x = torch.nn.Linear(512, 512), torch.randn(2, 512)
    result = popgen.export(model, x)
    monkeypatch.setattr(result, "save", functools.partial(result.save, external_data=True))
    for _ in range(2):
        torch.testing.assert_close(result(x), model(x))
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("language", ["python", pytest.param("cpp", marks=pytest.mark.xdist_group("cpp"))])
def test_a_wrong_rule_of_the_user_s_is_named_by_its_file(monkeypatch, tmp_path, language):
    monkeypatch.setenv("POPGEN_BACKEND", language)
    spec = write_spec(tmp_path, 'convert("sin", 1, "cos")').rename(tmp_path / "my ops.py")
    with pytest.raises(popgen.PopgenError) as caught:
        popgen.export(torch.sin, X, specs=spec, verify=True)
    assert f"Its spec is in {spec}; see `popgen explain aten::sin.default --specs '{spec}'`." in str(caught.value)


def test_a_built_in_rule_is_named_by_its_file():
    sentence = rules.load((), None).source_of("aten::sin.default")
    assert '"sin"' in (ROOT / sentence.removeprefix("Its spec is in ").partition(";")[0]).read_text(encoding="utf-8")


def test_another_thread_does_not_draw_the_same_numbers_twice():
    drawn = []
    with ThreadPoolExecutor(1) as other:

        def draw():
            drawn.append(other.submit(lambda: torch.rand(()).item()).result())

        def model(x):
            draw()
            return x + 1

        popgen.export(model, X, verify=True)
        draw()
    assert len(set(drawn)) == len(drawn) == 3
