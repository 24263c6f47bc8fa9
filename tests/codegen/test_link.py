"""Generated code has each function once, under its author's names."""

import ast
import importlib
import itertools
import random
import re
from collections import Counter, defaultdict

import numpy

from popgen._paths import GENERATED
from popgen.ir.builder import Builder
from tests.codegen.language import Lowered

X = numpy.array([1.0, -2.0, 4.0], "float32")
# Each letter is replaced by a variable: a and b by numbers, p and q by lists.
STATEMENTS = [
    "{a}, {b} = {b}, ({a} + {b}) % 11",
    "{a}, {b}, {c} = {c}, {a}, {b}",
    "{a} = {b} = ({a} + {c}) % 7",
    "{p}, {q} = {q}, {p}",
    "{p}[{a} % 3], {a} = {a}, {p}[0]",
    "{a}, {b}, {c} = {p}",
    "{a}, {b} = swapped({b}, {c})",
    "{p} = [({a} + {b}) % 9 for {a} in {q}]",
    "{p} = [sum([{a} * {b} for {a} in {p}]) % 5 for {b} in {q}]",
    "{p} = [({a} - {b}) % 8 for {a}, {b} in zip({p}, {q})] if {c} > 3 else {q}[::-1]",
    "{a} = 1 + (max([{b} for {b} in {p}]) if {a} > {b} else min([{c} + {a} for {c} in {q}])) % 6",
]
HEADS = [
    "for {a} in {p}[:]:",
    "for {a}, {b} in enumerate({p}[:]):",
    "for {a}, {b} in zip({p}[:], {q}[:]):",
    "for {a} in [{b} for {b} in {p} if {b} > {c}]:",
    "if {a} > {b}:",
]


def random_block(rng, depth):
    for _ in range(rng.randint(1, 3)):
        names = dict(zip("abcpq", [*rng.sample("abc", 3), *rng.sample("pq", 2)], strict=True))
        is_nested = depth and rng.random() < 0.5
        yield rng.choice(HEADS if is_nested else STATEMENTS).format(**names)
        yield from (f"    {line}" for line in (random_block(rng, depth - 1) if is_nested else ()))


def random_rule(seed):
    rng = random.Random(seed)
    lines = [*random_block(rng, 2), *random_block(rng, 2), "return as_ir([a, b, c] + p + q)"]
    head = f'@spec("names::case{seed}", schema="(int a, int b, int c, int[] p, int[] q) -> Tensor")\n'
    return head + f"def case{seed}(a, b, c, p, q):\n" + "".join(f"    {line}\n" for line in lines)


def test_sharing_names_keeps_what_python_computes(tmp_path):
    text = "def swapped(a, b):\n    return b, a\n" + "".join(map(random_rule, range(150)))
    generated = importlib.import_module(f"{Lowered(tmp_path, text).package}.rules")
    plain = {"spec": lambda *_, **__: lambda function: function, "as_ir": tuple}
    exec(text, plain)
    for seed in range(150):
        found = getattr(generated, f"names_case{seed}_default")(Builder(), 5, 1, 3, [2, 7, 4], [6, 0, 8])
        assert found.data == plain[f"case{seed}"](5, 1, 3, [2, 7, 4], [6, 0, 8]), random_rule(seed)


def test_variables_keep_the_names_of_their_author(tmp_path):
    text = """
    @spec("relu")
    def rule(x):
        axes = [i for i in range(x.rank)]
        for axis, size in enumerate(x.shape):
            x = op.slice(x, [i for i in axes], [size], [axis])
        return x
    """
    assert Lowered(tmp_path, text).code.partition("-> Value:\n")[2].splitlines()[2:] == [
        "    axes = []",
        "    for i in rt.int_range(0, len(x.shape), 1):",
        "        axes.append(i)",
        "    column = x.shape",
        "    for axis in rt.int_range(0, len(column), 1):",
        "        size = rt.at(column, axis)",
        "        starts = []",
        "        for i in axes:",
        "            starts.append(i)",
        "        x = op.slice(ir, x, starts, [size], [axis])",
        "    return x",
    ]


def test_equal_rules_share_a_function_and_unequal_ones_do_not(tmp_path):
    text = 'for name, k in [("relu", 0.0), ("neg", 0.0), ("abs", -0.0)]:\n    expand(name, lambda x: 1 / (x * k))'
    rules = Lowered(tmp_path, text)
    assert rules.code.count("def ") == 2
    assert "# aten::relu(" in rules.code and "# aten::neg(" in rules.code
    signs = [numpy.sign(rules.run(f"aten::{name}.default", X)[0]) for name in ("relu", "neg", "abs")]
    assert signs == [1, 1, -1]


def code_of(function):
    """Its text without the modules of what it calls, which differ between packages."""
    text = " ".join(map(ast.unparse, [function.args, function.returns, *function.body]))
    return re.sub(r"\b(?!op\.)\w+\.(?=\w+\(ir\b)", "", text.replace("base_op.", "op."))


def test_no_generated_function_repeats_another_in_any_package():
    """Only a function that a table or a pass finds by its name must be in its own package or file."""
    root, by_code = GENERATED / "python", defaultdict(list)
    tables = " ".join(file.read_text() for name in ("table", "_target") for file in root.rglob(f"{name}.py"))
    words = re.findall(r"\w+", tables)
    listed = set(map(" ".join, itertools.pairwise(words)))
    for file in (file for file in root.glob("*/**/*.py") if file.stem != "op"):
        package = file.relative_to(root).parts[:2] if file.is_relative_to(root / "targets") else ()
        if package or file.parent.name not in ("passes", "reading", "runtime"):
            for function in (one for one in ast.parse(file.read_text()).body if isinstance(one, ast.FunctionDef)):
                is_listed = f"{file.stem} {function.name}" in listed
                by_code[code_of(function)].append((package if is_listed else None, f"{file}: {function.name}"))
    assert len(by_code) > 1500
    for copies in by_code.values():
        packages = Counter(package for package, _ in copies)
        assert max(packages.values()) == 1, copies


def test_our_targets_call_the_packages_below_them_in_both_languages():
    python = (GENERATED / "python/targets/default/accuracy.py").read_text()
    cpp = (GENERATED / "cpp/targets/default/accuracy.cpp").read_text()
    assert "_core_reductions.as_rows(ir, " in python and "def as_rows" not in python
    assert "core_target::reductions::as_rows(ir, " in cpp and "namespace popgen::core_target::reductions" in cpp


def test_a_user_has_copies_of_the_built_in_functions_that_they_call(tmp_path):
    rules = Lowered(tmp_path, 'expand("relu", lambda x: aten.flip(x, [0]))')
    assert rules.code.count("def ") > 1 and "generated.aten" not in rules.code
    assert rules.run("aten::relu.default", X) == X[::-1].tolist()
