"""What a spec says either reaches the generated code or is an error."""

import numpy
import pytest

from popgen.codegen.driver import generate
from popgen.errors import PopgenError, SpecError
from tests.codegen.language import Lowered, errors, write_spec

ONE = numpy.ones(1, numpy.float32)
BODY = '@spec("relu")\ndef rule(x):\n    '
LOOP = 'for name, k in [("relu", 2.0), ("tanh", 3.0)]:\n'

KEPT = {
    "a helper in the loop": LOOP + "    def scaled(x):\n        return x * k\n    expand(name, lambda x: scaled(x))",
    "a list that grows": "ks = [1.0]\n" + LOOP + "    ks.append(k)\n    expand(name, lambda x: x * ks[-1])",
    "a default of `shape`": LOOP + "    expand(name, lambda x: x * output_shape()[0], shape=lambda x, n=int(k): [n])",
}


@pytest.mark.parametrize("case", KEPT)
def test_each_rule_of_a_loop_keeps_its_constants(case, tmp_path):
    lowered = Lowered(tmp_path, KEPT[case])
    assert [lowered.run(f"aten::{name}.default", ONE) for name in ("relu", "tanh")] == [[2.0], [3.0]]


def test_a_default_of_a_gradient_is_a_constant(tmp_path):
    code = Lowered(tmp_path, "gradient(op.neg)(lambda grad, y, k=7.5, *, m=2.5: grad * k * m)").code
    assert "7.5" in code and "2.5" in code


def test_simplify_keeps_two_draws_apart(tmp_path):
    draw = "op.random_normal_like(x)"
    text = f'simplify("neg", lambda a: a - a)\nexpand("relu", lambda x: {draw} - {draw})'
    assert Lowered(tmp_path, text).code.count("= op.random_normal_like(") == 2


def test_a_spec_file_named_after_a_library_calls_its_helpers(tmp_path):
    text = 'def twice(x):\n    return x + x\nexpand("relu", lambda x: twice(x))'
    generate([write_spec(tmp_path, text, "torch.py")], tmp_path / "out", ["python"])
    assert "def twice(" in (tmp_path / "out/python/torch.py").read_text()


REFUSED = {
    "a helper that a loop changes": (
        "def scaled(x):\n    return x * k\n" + LOOP + "    expand(name, lambda x: scaled(x))",
        "3:16: `k` differs between the rules that call this",
    ),
    "a typo that only one overload reaches": (
        'expand("std", lambda x, a: op.nope(x) if a is None else x, promote="none")',
        "2:31: the IR has no operator `nope`",
    ),
    "an unused node": (BODY + "op.neg(x)\n    return x", "4:5: this value is not used"),
    "an unused list": (BODY + "sorted([2, 1])\n    return x", "4:5: this value is not used"),
    "a list changed for the caller": (
        "def add(xs):\n    xs.append(1)\n" + BODY + "add([0])\n    return x",
        "3:5: the caller does not see this change",
    ),
    "a check passed as a value": (
        'def check(x):\n    require(x.rank == 5, "five")\nexpand("relu", lambda x: x if check(x) is None else -x)',
        "4:31: this call gives no value",
    ),
    "a wrapped handler": (
        "import functools\n@functools.cache\ndef relu_handler(x):\n    return x",
        "3:1: a rule is read",
    ),
    "idle operands": ('expand("flip", lambda x, d: x, operands=["self"])', "2:8: `operands` has no effect"),
    "no name": ("shortcut()(lambda x: x)", "2:1: `@shortcut` needs the name of an operator"),
    "no source": ("exec('convert(1, 1)')", "1:1: a rule that `exec` or `eval` registers has no source"),
    "a keyword with no value": (
        "gradient(op.neg)(lambda grad, *, k: grad)",
        "2:34: nothing is passed for `k`",
    ),
    "a huge constant": ('N = range(10**12)\nexpand("relu", lambda x: x * N[0])', "3:30: this constant has more than"),
    "a long chain": (
        BODY + "return x if " + " and ".join(["x.rank > 0"] * 2000) + " else -x",
        "4:17: this joins more than 100 parts",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_kept_is_an_error(case, tmp_path):
    text, expected = REFUSED[case]
    assert errors(write_spec(tmp_path, text))[0].startswith(expected)


def test_a_folder_without_specs_is_an_error(tmp_path):
    with pytest.raises(PopgenError, match="there is no spec or YAML file in"):
        generate([tmp_path], tmp_path / "out")


def test_a_template_that_fails_has_its_place(tmp_path):
    (tmp_path / "templates/python").mkdir(parents=True)
    (tmp_path / "templates/python/table.py.jinja").write_text("\n{{ rows + 1 }}\n")
    with pytest.raises(SpecError, match=r"table\.py\.jinja:2: error: "):
        generate(out=tmp_path / "out", languages=["python"], target=tmp_path)


def test_specs_with_no_rule_are_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="no rule and no operator"):
        generate([write_spec(tmp_path, "")], tmp_path / "out", ["python"])


def test_yaml_is_read_in_any_of_its_spellings(tmp_path):
    entry = "mine:\n  onnx: {}\n  random: {}\n  inputs: {{x: T}}\n  dtypes: {{T: [float]}}\n  shape: same\n"
    (tmp_path / "a.yaml").write_text(entry.format("", "true"))
    (tmp_path / "b.YAML").write_text(entry.format("null", "True"))
    for name in ("a.yaml", "b.YAML"):
        generate([tmp_path / name], tmp_path / name[0], ["python"])
    assert (tmp_path / "a/python/operators.py").read_text() == (tmp_path / "b/python/operators.py").read_text()


def test_a_second_run_has_the_rules_of_the_first(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write_spec(tmp_path, 'convert("tanh", 1)', "imported_by_a_spec.py")
    spec = write_spec(tmp_path, 'import imported_by_a_spec\nconvert("relu", 1)')
    generate([spec], tmp_path / "out", ["python"])
    generate([spec], tmp_path / "out", ["python"], check=True)
