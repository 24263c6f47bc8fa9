"""Lets the attention kernel write the key-value cache, which no rule can do: it replaces the outputs of other nodes.

With the option `shared_cache`, the file takes its caches as onnxruntime-genai keeps them. Each is a buffer of any
capacity, which is written in place. A row of it starts with that row's tokens, and `attention_mask` counts them. The
traced program must be that of rows with no padding, so a cache's length may reach the result only through attention.
"""

from __future__ import annotations

from popgen.errors import UnsharedCache
from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.sizes import Size, Sym, equal, symbols_in
from popgen.passes.dead import remove_dead
from popgen.passes.rewriting import Conversion

# Where these are among the inputs of `ort_causal_attention`.
_PAST, _BIAS, _COPIES, _TOKENS = slice(3, 5), 8, slice(9, 11), 11
_PADDING = "new tokens are padded only on the right, as a shared cache needs"


def take_over_caches(program: Program, conversion: Conversion) -> None:
    layers = [node for node in program.graph.walk() if node.op == "ort_causal_attention"]
    if layers:
        outermost = set(program.graph.nodes)
        presents = {
            copy: new
            for node in reversed(layers)
            for copy, new in zip(node.inputs[_COPIES], node.outputs[1:], strict=True)
            if copy and node in outermost
        }
        for node in layers:
            node.inputs[_COPIES] = [None, None]
        _return(program.graph, presents)
        remove_dead(program)
        if not conversion.options["assume_finite"]:
            conversion.notes.append((-1, "GroupQueryAttention may give zeros where a score is NaN"))
    if conversion.options["shared_cache"]:
        _share(program, conversion)


def _return(graph: Graph, presents: dict[Value, Value]) -> None:
    """Only outputs change. A sliding window returns a slice of its cache, which must move behind the kernel."""
    for index, output in enumerate(graph.outputs):
        if output in presents:
            graph.outputs[index] = presents[output]
        elif (cut := output.node) and cut.op == "slice" and (source := cut.inputs[0]) and source in presents:
            moved = Node(cut.op, [presents[source]], cut.attributes, cut.origin)
            moved.outputs = [Value(output.dtype, output.shape, moved)]
            graph.nodes.append(moved)
            graph.outputs[index] = moved.outputs[0]


def _share(program: Program, conversion: Conversion) -> None:
    graph = program.graph
    mask = next((value for value in graph.inputs if value.name == "attention_mask"), None)
    if mask is None or mask.dtype is not DType.int64 or len(mask.shape) != 2:
        raise UnsharedCache("the model has no int64 `attention_mask` of two axes")
    uses, caches = remove_dead(program), [value for value in graph.inputs if len(value.shape) == 4]
    layers = [node for node in graph.nodes if node.op == "ort_causal_attention"]
    written = {
        past: present
        for node in layers
        for past, present in zip(node.inputs[_PAST], node.outputs[1:], strict=True)
        if past in caches and node.inputs[_BIAS] is None and present in graph.outputs and uses[present] == 1
    }
    if not caches or len(caches) != len(written) or len(written) != 2 * len(layers):
        raise UnsharedCache("not every layer's attention is fused with a purely causal mask")
    lengths = {symbol for cache in caches for symbol in symbols_in(cache.shape[2])}
    readers = [value for node in graph.walk() for value in node.inputs if value in written]
    if len(readers) > len(written) or any(_reads(node, lengths) for node in graph.walk()):
        raise UnsharedCache("the model reads its cache, or the length of it, outside attention")
    for node in layers:
        node.inputs[_TOKENS] = mask
    outputs = zip(program.output_names, graph.outputs, strict=True)
    program.in_place = {name for name, value in outputs if value in written.values()}
    _check_padding(Builder(program), mask, layers[0].outputs[0].shape[1])
    conversion.assumed.append((-1, _PADDING))


def _check_padding(ir: Builder, mask: Value, new: Size) -> None:
    batch, total = mask.shape
    flags = op.reshape(ir, op.slice(ir, mask, [total - new], [total], [1]), [batch, new])
    rises = op.greater(ir, flags, op.slice(ir, op.pad(ir, flags, [0, 1, 0, 0], 1), [0], [new], [1]))
    faults = op.reduce_sum(ir, op.cast(ir, rises, DType.int32), [0, 1], False)
    ir.check(equal(ir.item(faults, low=0), 0), _PADDING)


def _reads(node: Node, symbols: set[object]) -> bool:
    sizes = (size for given in node.attributes.values() for size in (given if isinstance(given, list) else [given]))
    return any(isinstance(size, Sym) and not symbols.isdisjoint(symbols_in(size)) for size in sizes)
