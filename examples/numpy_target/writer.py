"""Writes a graph as a Python program that needs only NumPy."""

from pathlib import Path

import numpy as np

from popgen.targets import DType, Size

INFIX = {"add": " + ", "mul": " * ", "floordiv": " // ", "mod": " % ", "equal": " == ", "less_equal": " <= "}


def name(value):
    return f"v{value.id}"


def names(values):
    return f"[{', '.join(map(name, values))}]"


def literal(item):
    """An attribute as Python. A dynamic size is a formula, which ends in the sizes or elements of tensors."""
    if isinstance(item, tuple):
        return f"({''.join(f'{literal(one)}, ' for one in item)})"
    if not isinstance(item, Size):
        return repr(item.name if isinstance(item, DType) else item)
    if item.op == "symbol":
        return name(item.source) + (".item()" if item.axis is None else f".shape[{item.axis}]")
    if item.op in INFIX:
        return f"int({INFIX[item.op].join(map(literal, item.operands))})"
    operands = literal(tuple(item.operands))
    return f"np.broadcast_shapes(*{operands})[0]" if item.op == "broadcast" else f"{item.op}({operands})"


def statements(graph, results):
    """The nodes of a graph, indented, and then the assignment of its outputs to `results`."""
    for node in graph.nodes:
        lines = branch(node) if node.op == "if" else loop(node) if node.op == "loop" else [call(node)]
        yield from (f"    {line}" for line in lines)
    yield f"    {results} = {names(graph.outputs)}"


def call(node):
    attributes = [f"{key}={literal(item)}" for key, item in node.attributes.items()]
    results = name(node.outputs[0]) if len(node.outputs) == 1 else names(node.outputs)
    return f"{results} = run({', '.join([repr(node.op), *map(name, node.inputs), *attributes])})"


def branch(node):
    yield f"if {name(node.inputs[0])}:"
    yield from statements(node.attributes["then_branch"], names(node.outputs))
    yield "else:"
    yield from statements(node.attributes["else_branch"], names(node.outputs))


def loop(node):
    body, count, (going, *carried) = node.attributes["body"], node.attributes["count"], node.inputs
    index, flag, *state = body.inputs
    rounds, collected = f"rounds{index.id}", node.outputs[len(state) :]
    yield f"{name(index)}, {name(flag)}, {rounds} = np.int64(0), {name(going) if going else True}, []"
    yield f"{names(state)} = {names(carried)}"
    yield f"while {name(flag)}{'' if count is None else f' and {name(index)} < {literal(count)}'}:"
    yield from statements(body, f"{names([flag, *state])[1:-1]}, *rows")
    yield f"    {rounds}.append(rows)"
    yield f"    {name(index)} = np.int64(len({rounds}))"
    yield f"{names(node.outputs[: len(state)])} = {names(state)}"
    for i, value in enumerate(collected):
        whole = f"np.stack([rows[{i}] for rows in {rounds}])"
        # With no round, a size that only the loop can tell is 0.
        shape = tuple(0 if getattr(size, "source", None) in node.outputs else size for size in value.shape)
        yield f"{name(value)} = {whole} if {rounds} else np.zeros({literal(shape)}, {literal(value.dtype)})"


def write(graph, path):
    if path.suffix == ".npz":
        raise ValueError("that suffix is for the weights; name the program with `.py`")
    graphs = [graph, *(one for node in graph.walk() for one in node.attributes.values() if hasattr(one, "walk"))]
    used = [
        *(value for node in graph.walk() for value in node.inputs),
        *(value for one in graphs for value in one.outputs),
    ]
    fixed = [
        value for value in dict.fromkeys([*graph.weights, *used]) if value and (value.is_weight or value.is_constant)
    ]
    fixed = [value for value in fixed if value not in graph.inputs]
    np.savez(path.with_suffix(".npz"), **{name(value): value.array() for value in fixed})
    lines = [
        Path(__file__).with_name("kernels.py").read_text(encoding="utf-8"),
        "\nSTORED = stored()",
        *(f"{name(value)} = STORED['{name(value)}'].view({literal(value.dtype)})" for value in fixed),
        f"\n\ndef main({names(graph.inputs)[1:-1]}):",
        *statements(graph, "results"),
        "    return [np.array(result) for result in results]\n",
    ]
    path.write_text("\n".join(lines), encoding="utf-8")
