"""Draws the graph of an ONNX file as an SVG, with Graphviz."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from popgen._extras import require
from popgen.errors import PopgenError

_LONGEST_LINE = 48
_INPUT, _NODE, _OUTPUT = "#ddffdd", "#ddeeff", "#ffeedd"
# Past this many nodes, Graphviz's search for the best layout and its curved edges take minutes.
_LARGE = 300
_QUICK = {"nslimit": 1, "nslimit1": 1, "mclimit": 0.1, "splines": "line"}


def read(file: Path) -> Any:
    try:
        model = onnx.load(file, format="protobuf", load_external_data=False)
    except DecodeError:
        raise PopgenError(f"{file} is not an ONNX file, or is truncated") from None
    if not model.graph.output:
        raise PopgenError(f"{file} holds no ONNX graph")
    return model


def svg(model: Any) -> str:
    """Weights get no box. A subgraph is drawn as its node."""
    graph = model.graph
    picture = require("pygraphviz", "`popgen show`").AGraph(directed=True, name="model", ranksep=0.3)
    picture.graph_attr.update(_QUICK if len(graph.node) > _LARGE else {})
    picture.node_attr.update(shape="box", style="rounded,filled", color="#445566", fontname="sans-serif", fontsize=11)
    picture.edge_attr.update(color="#778899", arrowsize=0.6)
    types = {port.name: _type(port) for port in (*graph.input, *graph.value_info, *graph.output)}
    makers: dict[str, int] = {}

    def add(title: str, detail: str, tip: str, colour: str, reads: list[str], makes: list[str]) -> None:
        box = len(picture)
        label = f"<b>{_line(title)}</b>" + (f"<br/>{_line(detail)}" if detail else "")
        tip = _text(tip.replace("\\", "\\\\"))  # Graphviz reads the escapes of a tooltip twice.
        picture.add_node(box, label=f"<{label}>", tooltip=tip, fillcolor=colour)
        picture.add_edges_from([(makers[name], box) for name in reads if name in makers])
        makers.update(dict.fromkeys(filter(None, makes), box))

    for port in graph.input:
        add(port.name, types[port.name], f"input {port.name}", _INPUT, [], [port.name])
    for node in graph.node:
        tip = "\n".join([node.name, *(f"{entry.key}: {entry.value}" for entry in node.metadata_props), *node.input])
        add(node.op_type, types.get(next(iter(node.output), ""), ""), tip, _NODE, list(_reads(node)), node.output)
    for port in graph.output:
        add(port.name, types[port.name], f"output {port.name}", _OUTPUT, [port.name], [])
    drawn: bytes = picture.draw(format="svg", prog="dot")
    return drawn.decode()


def _reads(node: Any) -> Iterator[str]:
    """The values that a node reads, also from inside its subgraphs."""
    yield from node.input
    for attribute in node.attribute:
        yield from (name for inner in attribute.g.node for name in _reads(inner))


def _type(port: Any) -> str:
    kind = port.type.tensor_type
    sizes = (str(size.dim_value) if size.HasField("dim_value") else size.dim_param or "?" for size in kind.shape.dim)
    return f"{onnx.TensorProto.DataType.Name(kind.elem_type).lower()}[{', '.join(sizes)}]"


def _line(text: str) -> str:
    """Graphviz rejects a label with an empty element."""
    return _text(text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…") or " "


def _text(text: str) -> str:
    """Graphviz reads markup, entities and backslash escapes in a string."""
    return escape("".join(c if c.isprintable() or c == "\n" else "?" for c in text)).replace("\\", "\\\\")
