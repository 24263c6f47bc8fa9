"""Each mutated spec or YAML file is accepted and compiles in both languages, or is rejected with a located error."""

import ast
import copy
import os
import random
import re
import subprocess

import pytest

from popgen._paths import CPP, SPECS
from popgen.codegen import driver
from popgen.codegen.analysis import analyse
from popgen.errors import SpecError
from tests.codegen.language import PRELUDE

ROUNDS = int(os.environ.get("POPGEN_FUZZ_ROUNDS", 60))
SEED = """
def helper(x, axes, scale=2.0):
    sizes = [x.shape[axis] for axis in axes if axis >= 0]
    total = 1
    for index, size in enumerate(sizes):
        total = total * size + index
    return op.reduce_sum(x, axes) * scale, total

@spec("fuzz::one", schema="(Tensor x, Tensor? w, int[] axes, Scalar a, str mode, SymInt n, bool flag) -> Tensor")
def one(x, w, axes, a, mode, n, flag):
    require(mode in ["a", "b"] and len(axes) < 4, f"bad {mode} {axes}")
    y, count = helper(x, axes[::-1])
    found = []
    if w is not None and not flag:
        y = y + w
        found.append(y)
    elif provably(n == count):
        y = alpha(y, a) if cfloat(a) > 0.5 else -y
    for i in loop(n):
        y = y * i
    if when(y > 0):
        y = op.concat([y, *found], 0)
    return op.reshape(y, [max(n // 2, 1), -1])
"""
PIECES = [
    *(
        "None",
        "[]",
        "()",
        "[[]]",
        "[None]",
        "(1, 'a')",
        "True",
        "-1",
        "2**63 - 1",
        "1e999",
        "1j",
        "'*/\"\\n?'",
        "b''",
        "...",
    ),
    *("x.rank", "x.dtype", "x.shape", "op.relu", "op", "helper", "math", "DType.bool", "zip(axes, found)", "range(3)"),
    *("output_type()", "unknown_size()", "stacked(y)", "tensor_type(x)", "list(mode)", "[w, x]", "n < 1", "lambda: 0"),
    *(
        "require",
        "assume(n > 0, 'n')",
        "write(x, x)",
        "axes[5]",
        "a if flag else n",
        "(x, n)[flag]",
        "min(axes)",
        "[a]",
    ),
]
NAMES = ["ir", "op", "int", "default", "float", "é", "rt", "std", "errno", "NULL", "x", "y", "helper", "__x", "Value"]


def mutated_spec(chance):
    tree = ast.parse(SEED)
    nodes = [node for function in tree.body for statement in function.body for node in ast.walk(statement)]
    values = [
        node for node in nodes if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    ]
    pieces_of_text = [piece for node in nodes if isinstance(node, ast.JoinedStr) for piece in node.values]
    values = [node for node in values if node not in pieces_of_text]
    statements = [node for node in nodes if isinstance(node, ast.stmt)]
    kind = chance.random()
    if kind < 0.15:
        return re.sub(rf"\b{chance.choice(['y', 'found', 'helper', 'axes', 'total'])}\b", chance.choice(NAMES), SEED)
    if kind < 0.25:
        cut = chance.randrange(len(SEED))
        return SEED[:cut] + chance.choice(["", "(", "\0", "\t", "'", "\n"]) + SEED[cut + 1 :]
    old = chance.choice(statements if kind < 0.45 else values)
    piece = ast.parse(chance.choice(PIECES), mode="eval").body
    if kind < 0.45:
        name = ast.Name(chance.choice(["y", "found", "spare", "w"]))
        new = chance.choice([chance.choice(statements), ast.Assign([name], piece, lineno=1), ast.Expr(piece)])
    else:
        new = chance.choice([piece, chance.choice(values)])
    new = copy.deepcopy(new)

    class Replace(ast.NodeTransformer):
        def visit(self, node):
            return new if node is old else self.generic_visit(node)

    return ast.unparse(Replace().visit(tree))


def mutated_yaml(chance):
    text = (SPECS / "ir" / chance.choice(["activations.yaml", "logic.yaml", "functions.yaml"])).read_text()
    entries = [entry for entry in text.split("\n\n") if "shape:" in entry]
    words = re.split(r"(\w+)", chance.choice(entries))
    pieces = [
        "",
        "[",
        "{",
        "T?",
        "'T[]'",
        "&a",
        "*a",
        "int",
        "ir",
        "bool",
        "dtype",
        "sizes",
        "1",
        "T",
        "x",
        "\n",
        "len",
    ]
    words[chance.randrange(len(words))] = chance.choice(pieces)
    return "".join(words)


@pytest.mark.parametrize("suffix", [".py", ".yaml"])
def test_a_mutated_file_compiles_or_has_a_located_error(suffix, tmp_path):
    chance, accepted, rejected = random.Random(os.environ.get("POPGEN_FUZZ_SEED", "0")), [], 0
    for index in range(ROUNDS):
        path = tmp_path / f"case{index}{suffix}"
        path.write_text(PRELUDE + mutated_spec(chance) if suffix == ".py" else mutated_yaml(chance), encoding="utf-8")
        try:
            rendered = driver.render(analyse([path]).library, driver.templates_of(None), driver.LANGUAGES)
        except SpecError as error:
            assert re.match(rf".*{path.name}:\d+:\d+: error: ", str(error))
            rejected += 1
            continue
        for name, text in rendered["python"].items():
            compile(text, name, "exec")
        sources = [text for name, text in rendered["cpp"].items() if name.endswith(".op.cpp") or "case" in name]
        accepted += [
            text.replace("namespace popgen::op {", f"namespace popgen::op{index * (suffix == '.yaml') or ''} {{")
            for text in sources
        ]
    assert accepted and rejected
    (tmp_path / "all.cpp").write_text("\n".join(accepted))
    command = ["c++", "-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{CPP / 'include'}", "all.cpp"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
