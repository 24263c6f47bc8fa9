"""Draws the graph of an ONNX file as an SVG, in rows from inputs to outputs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from popgen.errors import PopgenError

_WIDTH, _HEIGHT, _GAP = 170, 38, 26
_LONGEST_LINE = 27
_STYLE = (
    "text{font:11px sans-serif;text-anchor:middle}.kind{font-weight:700}path{fill:none;stroke:#789}rect{stroke:#456}"
)


@dataclass(eq=False)
class _Box:
    title: str
    detail: str
    tip: str
    colour: str
    sources: list[_Box] = field(default_factory=list)
    row: int = 0
    x: float = 0


def read(file: Path) -> Any:
    try:
        model = onnx.load(file, format="protobuf", load_external_data=False)
    except DecodeError:
        raise PopgenError(f"{file} is not an ONNX file, or is truncated") from None
    if not model.graph.output:
        raise PopgenError(f"{file} holds no ONNX graph")
    return model


def _reads(node: Any) -> list[str]:
    inner = (name for attribute in node.attribute for one in attribute.g.node for name in _reads(one))
    return list(dict.fromkeys([*node.input, *inner]))


def _type(port: Any) -> str:
    kind = port.type.tensor_type
    sizes = (str(size.dim_value) if size.HasField("dim_value") else size.dim_param or "?" for size in kind.shape.dim)
    return f"{onnx.TensorProto.DataType.Name(kind.elem_type).lower()}[{', '.join(sizes)}]"


def _boxes(graph: Any) -> list[_Box]:
    """Weights get no box. A subgraph is drawn as its node."""
    types = {port.name: _type(port) for port in (*graph.input, *graph.value_info, *graph.output)}
    made = {port.name: _Box(port.name, types[port.name], "input", "#dfd") for port in graph.input}
    boxes = list(made.values())
    for node in graph.node:
        tip = "\n".join([node.name, *(f"{entry.key}: {entry.value}" for entry in node.metadata_props), *node.input])
        sources = [made[name] for name in _reads(node) if name in made]
        boxes.append(_Box(node.op_type, types.get(next(iter(node.output), ""), ""), tip, "#def", sources))
        made |= dict.fromkeys(filter(None, node.output), boxes[-1])
    for port in graph.output:
        boxes.append(
            _Box(port.name, types[port.name], "output", "#fed", [made[port.name]] if port.name in made else [])
        )
    return boxes


def _place(boxes: list[_Box]) -> None:
    """A box goes just above its first user, and under its sources as far as its neighbours allow."""
    for box in boxes:
        box.row = max((source.row + 1 for source in box.sources), default=0)
    users: dict[_Box, list[int]] = defaultdict(list)
    rows: dict[int, list[_Box]] = defaultdict(list)
    for box in reversed(boxes):
        box.row = min(users[box], default=box.row + 1) - 1
        rows[box.row].insert(0, box)
        for source in box.sources:
            users[source].append(box.row)
    for row in sorted(rows):
        for box in rows[row]:
            box.x = min((source.x for source in box.sources), default=0)
        free = float(_GAP)
        for box in sorted(rows[row], key=lambda box: box.x):
            box.x = max(box.x, free)
            free = box.x + _WIDTH + _GAP


def _line(text: str, box: _Box, y: float, kind: str = "") -> str:
    shown = text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…"
    return f'<text class="{kind}" x="{box.x + _WIDTH / 2}" y="{y}">{_text(shown)}</text>'


def _text(text: str) -> str:
    return escape("".join(c if c.isprintable() or c == "\n" else "?" for c in text))


def svg(model: Any) -> str:
    boxes = _boxes(model.graph)
    _place(boxes)
    step, edges, shapes = _HEIGHT + _GAP, [], []
    for box in boxes:
        x, top = box.x + _WIDTH / 2, _GAP + box.row * step
        for source in box.sources:
            start, bottom = source.x + _WIDTH / 2, _GAP + source.row * step + _HEIGHT
            # An edge that skips rows bows out past the boxes between.
            bow = 0.8 * _WIDTH * (box.row - source.row > 1)
            edges.append(f'<path d="M{start},{bottom} C{start + bow},{bottom + 20} {x + bow},{top - 20} {x},{top}"/>')
        frame = f'<rect x="{box.x}" y="{top}" width="{_WIDTH}" height="{_HEIGHT}" rx="5" fill="{box.colour}"/>'
        lines = _line(box.title, box, top + 15, "kind") + _line(box.detail, box, top + 30)
        shapes.append(f"<g><title>{_text(box.tip)}</title>{frame}{lines}</g>")
    width, height = max(box.x for box in boxes) + 1.5 * _WIDTH, (max(box.row for box in boxes) + 1) * step + _GAP
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="background:#fff">'
    return "\n".join([head, f"<style>{_STYLE}</style>", *edges, *shapes, "</svg>\n"])
