"""Each mistake in a spec or a YAML file is reported with its place and its cause."""

import pytest

from popgen.codegen.driver import generate
from popgen.errors import SpecError
from tests.codegen.language import errors, write_spec

BODY = '@spec("relu")\ndef rule(x):\n    '

CASES = {
    "aten operator": ('convert("tanhh", 1)', "2:9: PyTorch has no operator `aten::tanhh`; did you mean `tanh`?"),
    "overload": (
        'expand("add.Tensr", lambda x, y: x)',
        "2:8: `aten::add` has no overload `Tensr`; did you mean `Tensor`?",
    ),
    "IR operator": (
        'expand("relu", lambda x: op.reduce_summ(x, [0]))',
        "2:29: the IR has no operator `reduce_summ`; did you mean `reduce_sum`?",
    ),
    "arity of a rule": ('expand("relu", lambda x, y: x)', "2:8: the rule fits no overload"),
    "arity of a call": ('expand("relu", lambda x: op.add(x))', "2:26: `op.add(a, b)` needs an argument for `b`"),
    "keyword": (
        'expand("relu", lambda x: op.softmax(x, axes=1))',
        "2:40: `op.softmax(x, axis=-1)` has no parameter `axes`; did you mean `axis`?",
    ),
    "type": ('expand("relu", lambda x: op.softmax(x, "a"))', "2:40: `axis` of `op.softmax` must be int, not string"),
    "result": (
        'expand("relu", lambda x: 1.0)',
        "2:26: the result must be tensor, not float; use `constant(value, dtype)`",
    ),
    "optional": (
        'expand("linear", lambda x, w, b: x + b)',
        "2:34: `+` does not take tensor and optional tensor; test it with `is None` first",
    ),
    "tensor as a condition": ('expand("relu", lambda x: x if x > 0 else -x)', "2:31: a tensor cannot be a condition"),
    "size as a condition": (
        'expand("relu", lambda x: x if x.shape[0] == 1 else -x)',
        "2:31: this condition is about a size that may be symbolic; ask `provably(...)`",
    ),
    "while": (BODY + "while True:\n        pass\n    return x", "4:5: outside the spec language: `while`"),
    "dict": (BODY + "d = {}\n    return x", "4:9: outside the spec language: a dict"),
    "recursion": (
        'def f(x):\n    return f(x)\nexpand("relu", lambda x: f(x))',
        "3:12: outside the spec language: recursion, through `f`",
    ),
    "no return": (BODY + "if x.rank == 0:\n        return x", "4:5: a path ends after this with no `return`"),
    "unset variable": (
        BODY + "if x.rank == 0:\n        y = x\n    return y",
        "6:12: `y` is not assigned on every path that leads here",
    ),
    "two rules": (
        'convert("tanh", 1)\nconvert("tanh", 1)',
        "3:9: `aten::tanh.default` has a rule already, at rules.py:2",
    ),
    "cycle": (
        'forward("abs", "absolute")\nforward("absolute", "abs")',
        "2:16: these forwards form a cycle: abs -> absolute -> abs",
    ),
    "permutation": (
        'convert("masked_fill", 3, "where", [1, 1, 0])',
        "2:36: [1, 1, 0] is no permutation; list each of 0 to 2 once",
    ),
    "option": ('convert("tanh", 1, promote="floats")', '2:28: `promote` must be "same", "float", "sum" or "none"'),
    "syntax": ('expand("relu", lambda x: x +)', "2:29: invalid syntax"),
    "failing module": ("1 / 0", "2:1: running the file fails: ZeroDivisionError: division by zero"),
    "return in the graph": (
        BODY + "for i in loop(3):\n        return x\n    return x",
        "5:9: `return` cannot stand inside `loop` or `when`",
    ),
    "column after an accent": ('é = expand("relu", lambda x: y)', "2:30: `y` is not defined"),
    "private annotation": (
        BODY + "y: Graph | None = None\n    return x",
        "4:8: this is no type of the spec language",
    ),
    "gradient count": (
        "gradient(op.mul)(lambda grad: grad)",
        "2:18: this must return a gradient, or None, for each of 2 tensors, not tensor",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_error_has_its_place_and_its_cause(case, tmp_path):
    text, expected = CASES[case]
    assert errors(write_spec(tmp_path, text))[0].startswith(expected)


def test_all_errors_of_a_run_come_together(tmp_path):
    first = write_spec(tmp_path, BODY + "a = op.ad(x)\n    b = op.mull(x) + op.subb(x)\n    return a + b", "a.py")
    second = write_spec(tmp_path, 'convert("tanhh", 1)', "b.py")
    assert [error.split(" ")[0] for error in errors(first, second)] == ["4:12:", "5:12:", "5:25:", "2:9:"]


def test_an_error_quotes_its_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SpecError) as caught:
        generate([write_spec(tmp_path, BODY + "return op.reduce_summ(x, [0])")], "out")
    assert str(caught.value).splitlines() == [
        "rules.py:4:15: error: the IR has no operator `reduce_summ`; did you mean `reduce_sum`?",
        "    return op.reduce_summ(x, [0])",
        "              ^^^^^^^^^^^",
    ]


ENTRY = "mine:\n  inputs: {x: T}\n  dtypes: {T: [float]}\n  shape: same\n"
YAML = {
    "syntax": ("mine: [\n", "2:1: malformed YAML"),
    "not a mapping": ("mine: 3\n", "1:7: mine must be a mapping"),
    "field": (ENTRY + "  input: {}\n", "5:3: `input` is no field of an operator; did you mean `inputs`?"),
    "dtype": (ENTRY.replace("float", "flaot"), "3:16: `flaot` is no dtype; did you mean `float`?"),
    "variable": (ENTRY.replace("x: T", "x: U"), "2:15: `U` is no type of `inputs`"),
    "default": (ENTRY + "  attributes: {n: int = x}\n", "5:19: `x` is not a value of type int"),
    "no shape": (ENTRY.replace("  shape: same\n", ""), "1:1: `mine` needs `shape:` or a `@shape_rule`"),
    "twice": (ENTRY + ENTRY, "5:1: the operator `mine` is defined already, at ops.yaml:1"),
    "object": (ENTRY + "  doc: !!python/name:os.system x\n", "5:8: expected a plain value"),
    "no dtype": (ENTRY.replace("[float]", "[]"), "3:15: list at least one dtype"),
    "blank default": (ENTRY + '  attributes: {n: "ints =  "}\n', "5:19: ` ` is not a value of type ints"),
    "taken name": (ENTRY.replace("mine", "rt"), "1:1: generated code uses the name `rt` itself"),
    "depth": ("[" * 500 + "]" * 500, "1:101: nested deeper than 100"),
    "size": ("#" * (2 * 2**20 + 1), "1:1: the file is larger than 2 MB"),
}


@pytest.mark.parametrize("case", YAML)
def test_a_malformed_entry_has_its_place(case, tmp_path):
    text, expected = YAML[case]
    (tmp_path / "ops.yaml").write_text(text)
    assert errors(tmp_path / "ops.yaml")[0].startswith(expected)
