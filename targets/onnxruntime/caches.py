"""Lets the attention kernel write the key-value cache, which no rule can do: it replaces the outputs of other nodes.

With the option `shared_cache`, the file takes its caches as onnxruntime-genai keeps them. Each is a buffer of any
capacity, which is written in place. A row of it starts with that row's tokens, and `attention_mask` counts them. The
traced program must be that of rows with no padding, so a cache's length may reach the result only through attention.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from popgen.targets import DType, Graph, Node, Size, Value, Wiring

# Where these are among the inputs of `ort_causal_attention`.
_PASTS, _BIAS, _COPIES, _TOKENS, _PADDING = (3, 4), 8, (9, 10), 11, 12


def _layers(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "ort_causal_attention"]


def take_over_caches(graph: Graph, wiring: Wiring) -> None:
    """Only outputs change. A sliding window returns a slice of its cache, which must move behind the kernel."""
    presents: dict[Value | None, Value] = {}
    for node in _layers(graph):
        for position, present in zip(_COPIES, node.outputs[1:], strict=True):
            presents.setdefault(node.inputs[position], present)
            wiring.connect(node, position, None)
    for index, output in enumerate(graph.outputs):
        if output in presents:
            wiring.give(index, presents[output])
        elif (cut := output.node) and cut.op == "slice" and cut.inputs[0] in presents:
            wiring.give(index, wiring.repeat(cut, [presents[cut.inputs[0]]])[0])


def share_caches(graph: Graph, wiring: Wiring) -> None:
    if not graph.options["shared_cache"]:
        return
    refusal = partial(wiring.refusal, "shared_cache")
    mask = next((value for value in graph.inputs if value.name == "attention_mask"), None)
    if mask is None or mask.dtype is not DType.int64 or len(mask.shape) != 2:
        raise refusal("the model has no int64 `attention_mask` of two axes")
    layers, caches = _layers(graph), [value for value in graph.inputs if len(value.shape) == 4]
    uses = Counter(_reads(graph))
    written = {
        past: present
        for node in layers
        for position, present in zip(_PASTS, node.outputs[1:], strict=True)
        if (past := node.inputs[position]) in caches and node.inputs[_BIAS] is None
        if present in graph.outputs and uses[present] == 1
    }
    if not caches or len(caches) != len(written) or len(written) != 2 * len(layers):
        raise refusal("not every layer's attention is fused with a purely causal mask")
    lengths = {symbol for cache in caches if isinstance(size := cache.shape[2], Size) for symbol in size.symbols()}
    if any(uses[cache] > 1 for cache in caches) or not lengths.isdisjoint(_symbols(graph)):
        raise refusal("the model reads its cache, or the length of it, outside attention")
    for node in layers:
        wiring.connect(node, _TOKENS, mask)
    wiring.connect(layers[0], _PADDING, mask)
    for present in written.values():
        wiring.give(graph.outputs.index(present), present, in_place=True)


def _reads(graph: Graph) -> Iterator[Value | None]:
    yield from graph.outputs
    for node in graph.nodes:
        yield from node.inputs
        for inner in (one for one in node.attributes.values() if isinstance(one, Graph)):
            yield from _reads(inner)


def _symbols(graph: Graph) -> Iterator[Size]:
    """The symbols whose values the nodes need."""
    for given in (one for node in graph.walk() for one in node.attributes.values()):
        for size in given if isinstance(given, tuple) else [given]:
            yield from size.symbols() if isinstance(size, Size) else ()
