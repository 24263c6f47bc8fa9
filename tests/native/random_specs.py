"""Writes seeded random specs in the subset, well typed by construction."""

import random

SCHEMA = "(Tensor x, int a, int b, float f, int[] xs, SymInt n, Scalar s, int? o, bool flag, str label) -> Tensor[]"
PARAMETERS = {"x": "tensor", "a": "int", "b": "int", "f": "float", "xs": "ints", "n": "size", "s": "scalar"}
PARAMETERS |= {"o": "optional", "flag": "bool", "label": "string"}
HEADER = """\
import math
from math import ceil, floor, isnan, prod

from popgen.api import DType, require, spec
from popgen.helpers import (alpha, as_ir, cfloat, constant, guard, is_constant, is_number, loop, possibly, provably,
    scalar_type, when)
from popgen.operatorfactory import op

INF, NAN = math.inf, math.nan


def twice(value):
    return value + value
"""
# What C++ reserves, and what generated code and the headers use themselves.
NAMES = """default double long new delete this template auto const switch case register union errno linux NULL EOF
    Value List Shape Int rt std sizes ir item refuse text xor signed default_ __x"""

LITERALS = {
    "int": ["0", "1", "2", "3", "-1", "-2", "-7", "5"] * 3 + ["9223372036854775807", "-9223372036854775808"],
    "float": ["0.1", "-0.0", "0.5", "2.5", "-3.5", "1e-320", "1.7976931348623157e308", "1 / 3", "INF", "-INF", "NAN"],
    "bool": ["True", "False"],
    "string": [repr(text) for text in ['a "b"', "line\nbreak", "*/", "\\", "??/", "café", "{}", "\0x", ""]],
    "ints": ["[1, -2, 3]", "[0]", "list(range(4))"],
}
# `<t>` is an expression of type t.
FORMS = {
    "int": """<int> + <int> | <int> - <int> | <int> * <int> | <int> // <int> | <int> % <int> | -<int> | abs(<int>)
        | <int> ** 2 | min(<int>, <int>) | max(<int>, <int>) | len(<ints>) - <int> | <ints>[<int> % 4 - 2] | sum(<ints>)
        | prod(<ints>) | round(<float>) | int(<float>) | floor(<float>) | ceil(<float>) | <ints>.count(<int>)
        | <int> if <bool> else <int> | <int> if o is None else o | <tensor>.rank | twice(<int>) | <bool> + <int>""",
    "float": """<float> + <float> | <float> * <float> + <float> | <float> - <int> | <float> / <float> | <int> / <int>
        | -<float> | abs(<float>) | min(<float>, <float>) | max(<float>, <float>) | float(<int>) | twice(<float>)
        | math.sqrt(abs(<float>)) | math.tanh(<float>) | math.atan2(<float>, <float>) | <float> if <bool> else <int>
        | cfloat(<scalar>) if is_constant(s) else 0.0""",
    "bool": """<int> < <int> | <int> == <int> | <float> <= <float> | <float> != <float> | <bool> and <bool>
        | <bool> or <bool> | not <bool> | <bool> == <bool> | <int> in <ints> | <ints> == <ints> | o is None
        | isnan(<float>) | o is not None and o < <int> | <string> == <string> | provably(<truth>)
        | possibly(<truth>) | guard(<truth>, <string>) | any([k > <int> for k in <ints>]) | is_number(<scalar>, 1)
        | <bool> and <tensor>.rank > 1 | <int> < <int> <= <int>""",
    "ints": """[<int>, <int>] | <ints> + <ints> | <ints>[<int>:] | <ints>[:<int>] | <ints>[<int>:<int>:-1] | <ints>[::2]
        | <ints> * (<int> % 4 - 1) | sorted(<ints>) | list(reversed(<ints>)) | list(range(<int> % 5, -3, -2))
        | [k * <int> for k in <ints> if k != <int>] | [i - k for i, k in enumerate(<ints>)] | <ints> if <bool> else []
        | [j + k for j, k in zip(xs, xs[::-1])]""",
    "size": """<size> + <int> | <int> - <size> | <size> * <size> | <size> - <size> | <size> // <int> | <size> % 3
        | <size> // <size> | min(<size>, <size>) | max(<size>, <int>) | abs(<size>) | <tensor>.shape[-1]
        | <size> if <truth> else <size> | <size> if <bool> else <int> | prod(<tensor>.shape) | twice(<size>)""",
    "truth": """<size> < <size> | <size> >= <int> | <size> == <size> | <size> != <int> | not <truth>
        | <truth> and <truth> | <truth> or <truth>""",
    "scalar": "s if <bool> else <int> | s if <bool> else <float> | s if <bool> else <bool> | s if <bool> else <size>",
    "string": "<string> + <string> | <string> if <bool> else <string>",
    "tensor": """<tensor> + <tensor> | <tensor> * <float> | <int> - <tensor> | <tensor> / <size> | op.tanh(<tensor>)
        | op.where(<tensor> > <tensor>, op.neg(<tensor>), op.exp(<tensor>)) | <tensor> if <bool> else op.sin(<tensor>)
        | alpha(<tensor>, <int>) | twice(<tensor>)""",
}
# How a value of each type reaches the graph, where the two back ends can be compared on it.
OBSERVED = {
    "int": "constant({}, DType.int64)",
    "float": "constant({}, DType.float64)",
    "bool": "constant({}, DType.bool)",
    "ints": "constant({}, DType.int64)",
    "size": "as_ir({})",
    "truth": "as_ir({})",
    "scalar": "constant({0}, scalar_type({0}))",
    "string": "constant(guard(n > 0, {}), DType.bool)",
    "tensor": "{}",
}


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.names = rng.sample(NAMES.split(), len(NAMES.split())) + [f"v{i}" for i in range(99)]

    def expression(self, type_, scope, depth):
        leaves = [name for name, held in scope.items() if held == type_]
        if depth <= 0 and (leaves or type_ in LITERALS):
            choices = LITERALS[type_] if not leaves or (type_ in LITERALS and self.rng.random() < 0.4) else leaves
            return f"({self.rng.choice(choices)})"
        text = " ".join(self.rng.choice(FORMS[type_].split("|")).split())
        for kind in FORMS:
            while f"<{kind}>" in text:
                text = text.replace(f"<{kind}>", self.expression(kind, scope, depth - self.rng.randint(1, 2)), 1)
        return f"({text})"

    def block(self, scope, count, depth):
        return [line for _ in range(count) for line in self.statement(scope, depth)]

    def statement(self, scope, depth):
        rng = self.rng

        def value(type_):
            return self.expression(type_, scope, 2)

        def nested(last, **more):
            return [f"    {line}" for line in [*self.block(scope | more, rng.randint(0, 2), depth - 1), last]]

        def existing(type_):
            return rng.choice([name for name, held in scope.items() if held == type_])

        kind = rng.choice(
            ["new"] * 5 + ["assign", "alias", "require"] + ["if", "if", "for", "loop", "when"] * (depth > 0)
        )
        name, type_ = self.names.pop(0), rng.choice(list(OBSERVED))
        if kind == "assign":
            type_ = rng.choice(["int", "float", "ints", "tensor"])
            return [f"{existing(type_)} = {value(type_)}"]
        if kind == "require":
            shown = " ".join(f"{{{existing(one)}}}" for one in ("int", "float", "ints", "size", "string", "bool"))
            return [f'require({value("bool")} or {value("bool")} or flag, f"{shown}")']
        if kind == "for":
            items = existing("ints")
            return [f"for {name} in {items}:", *nested(f"{items} = {items}[:3] + [{name}]", **{name: "int"})]
        if kind in ("loop", "when"):
            head = f"for {name} in loop({value('size')}):" if kind == "loop" else f"if when({value('truth')}):"
            return [head, f"    {existing('tensor')} = {value('tensor')}"]
        if kind == "alias":
            type_, change = "ints", rng.choice([".append({})", ".insert(-9, {})", ".extend([{}])"])
            lines = [f"{name} = {existing('ints')}", name + change.format(value("int")), f"{name}[-1] = {value('int')}"]
        elif kind == "if":
            then, otherwise = (nested(f"{name} = {value(type_)}") for _ in range(2))
            lines = [f"if {value('bool')}:", *then, "else:", *otherwise]
        else:
            lines = [f"{name} = {value(type_)}"]
        scope[name] = type_
        return lines


def random_spec(name, seed):
    scope = dict(PARAMETERS)
    body = _Writer(random.Random(seed)).block(scope, 5, 2)
    results = ", ".join(OBSERVED[type_].format(variable) for variable, type_ in scope.items() if type_ in OBSERVED)
    head = [f'@spec("{name}", schema="{SCHEMA}")', f"def {name.partition('::')[2]}({', '.join(PARAMETERS)}):"]
    return "\n".join([*head, *(f"    {line}" for line in [*body, f"return [{results}]"])])
