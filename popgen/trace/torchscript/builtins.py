"""The operators of TorchScript's interpreter that the dispatcher does not have, as Python.

Each template takes the names of a node's inputs. It is looked up as `namespace::name`, as `name.overload` and as
`name`. One that names `out` is a statement; the others are expressions.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch

from popgen.pytorch import torchscript
from popgen.trace.sizes.numbers import in_order
from popgen.trace.sizes.text import marked
from popgen.trace.torchscript import fused

ACTS_FOR_THE_MODEL = True

_INFIX = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "remainder": "%"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "__is__": "is", "__isnot__": "is not"},
    **{"__and__": "&", "__or__": "|", "__xor__": "^", "__lshift__": "<<", "__rshift__": ">>"},
}
_FLAGS = "cuda cpu xla xpu mps mtia ipu vulkan maia meta sparse sparse_csr mkldnn quantized nested"
_REAL = "sqrt exp expm1 log1p log10 sin cos tan asin acos atan sinh cosh tanh erf"

NUMBERS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _INFIX.items()},
    **{name: f"real({name!r}, {{0}})" for name in _REAL.split()},
    **dict.fromkeys(["log.int", "log.float", "log.Scalar"], "real('log', {0})"),
    **dict.fromkeys(["floor.int", "ceil.int"], "{0}"),
    "floor": "math.floor({0})",
    "ceil": "math.ceil({0})",
    "round": "torch.sym_float(round({0}))",
    "neg": "-{0}",
    "abs": "abs({0})",
    "pow": "torch.sym_float({0}) ** {1}",
    "pow.int_to_int": "{0} ** {1}",
    "__not__": "torch.sym_not({0})",
    "__range_length": "range_length({0}, {1}, {2})",
    "__derive_index": "{1} + {0} * {2}",
    "min": "extreme(torch.sym_min, {all})",
    "max": "extreme(torch.sym_max, {all})",
    "sum": "sum({0})",
    "any": "any({0})",
    "all": "all({0})",
    **dict.fromkeys(["divmod.int", "divmod.float"], "({0} // {1}, {0} % {1})"),
    **dict.fromkeys(["Int.float", "Int.Scalar"], "torch.sym_int({0})"),
    **dict.fromkeys(["Float.int", "Float.Scalar"], "torch.sym_float({0})"),
    **dict.fromkeys(["Bool.int", "Bool.float"], "{0} != 0"),
    "Int.bool": "int({0})",
    "Float.bool": "float({0})",
}
CONTAINERS = {
    "len": "len({0})",
    "__getitem__": "{0}[{1}]",
    "select.t": "{0}[{1}]",
    "TupleIndex": "{0}[{1}]",
    "ModuleContainerIndex": "getattr({0}, str({1}))",
    "slice": "{0}[{1}:{2}:{3}]",
    "__contains__": "{1} in {0}",
    "list": "list({0})",
    "copy": "{0}.copy()",
    "dict": "dict({all})",
    "get": "{0}.get({rest})",
    "pop": "{0}.pop({rest})",
    "popitem": "{0}.popitem()",
    "setdefault": "{0}.setdefault({rest})",
    **{name: f"list({{0}}.{name}())" for name in ("keys", "values", "items")},
    **{name: f"{{0}}.{name}({{rest}})" for name in ("extend", "insert", "clear", "reverse", "update", "remove")},
    **{f"sort.{kind}": "{0}.sort(reverse={1})" for kind in ("int", "float", "bool", "str")},
    # These give the container, which the graph hardly ever reads.
    "append": "{0}.append({1}); {out} = {0}",
    "_set_item": "{0}[{1}] = {2}; {out} = {0}",
    "add_.t": "{0}.extend({1}); {out} = {0}",
    "mul_.t": "{0}[:] = {0} * {1}; {out} = {0}",
    "Delete": "del {0}[{1}]",
}
TENSORS = {
    "size.": "list({0}.shape)",
    "size.int": "{0}.size({1})",
    "stride.": "list({0}.stride())",
    "stride.int": "{0}.stride({1})",
    "len.Tensor": "{0}.size(0)",
    "shape": "list({0}.shape)",
    **{name: f"{{0}}.{name}()" for name in ("dim", "numel", "element_size", "storage_offset", "cpu")},
    **{name: f"{{0}}.{name}()" for name in ("is_floating_point", "is_complex")},
    **{name: f"{{0}}.{name}" for name in ("device", "requires_grad", "is_leaf", "grad", "data", "itemsize", "nbytes")},
    **{f"is_{name}": f"{{0}}.is_{name}" for name in _FLAGS.split()},
    "is_contiguous.": "{0}.is_contiguous()",
    "is_contiguous.memory_format": "{0}.is_contiguous(memory_format={1})",
    "contiguous": "{0}.contiguous({1})",
    "requires_grad_": "{0}.requires_grad_({1})",
    "dtype": "encoded({0}.dtype)",
    "layout": "encoded({0}.layout)",
    "aten::device": "torch.device({all})",
    "type": "{0}.type",
    "numpy_T.a": "torch.ops.aten.numpy_T({0})",
    "matrix_H.a": "{0}.H",
    "mT.a": "{0}.mT",
    "mH.a": "{0}.mH",
    "abs.Tensor": "abs({0})",
    "Bool.Tensor": "({0} if {0}.dtype == torch.bool else {0} != 0).item()",
    **dict.fromkeys(["Int.Tensor", "IntImplicit"], "{0}.long().item()"),
    **dict.fromkeys(["Float.Tensor", "FloatImplicit"], "{0}.double().item()"),
    "ScalarImplicit": "{0}.item()",
    "tolist": "{0}.tolist()",
    "NumToTensor": "number_tensor({0})",
    "tensor": "torch.tensor({0}, dtype=decoded('ScalarType', {1}), requires_grad={3})",
    "as_tensor": "torch.as_tensor({0}, dtype=decoded('ScalarType', {1}))",
    "to.prim_Device": "{0}.to(device={1}, dtype=decoded('ScalarType', {2}), copy={4})",
    "to.prim_dtype": "{0}.to(dtype=decoded('ScalarType', {1}), copy={3})",
    "to.prim_other": "{0}.to(copy={2})",
    **dict.fromkeys(["copy_.int", "copy_.float"], "{0}.fill_({1})"),
    "copy_.Tensor": "{0}.copy_({1})",
    "index.Tensor_hacked_twin": "torch.ops.aten.index.Tensor({all})",
    "index_put.hacked_twin": "torch.ops.aten.index_put.default({all})",
    "index_put_.hacked_twin": "torch.ops.aten.index_put_.default({all})",
    # The tracer knows these functions by their usual names, for lists of dynamic length.
    **dict.fromkeys(["split.", "split.Tensor", "split.sizes", "split_with_sizes."], "list(torch.split({all}))"),
    "chunk.": "list(torch.chunk({all}))",
    "unbind.int": "list(torch.unbind({all}))",
    **{f"{name}.": f"torch.{name}({{all}})" for name in ("stack", "cat", "concat", "vstack", "hstack")},
    "pad_sequence.": "torch.nn.utils.rnn.pad_sequence({all})",
    "__interpolate": "torch.nn.functional.interpolate({all})",
    "_no_grad_embedding_renorm_": "torch.no_grad()(torch.embedding_renorm_)({all})",
    "_no_grad_fill_": "torch.no_grad()(torch.fill_)({all})",
    "_no_grad_zero_": "torch.no_grad()(torch.zero_)({all})",
    "_convolution": "torch.convolution({0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8})",
    "_native_multi_head_attention": "fused.attention({all})",
    "_transformer_encoder_layer_fwd": "fused.encoder_layer({all})",
    "_infer_size": "list(torch.broadcast_shapes({all}))",
    "list_with_default": "{0}",
    "aten::grad": "list(torch.autograd.grad({0}, {1}, {2}, {3}, {4}, allow_unused={5}))",
    "backward": "torch.autograd.backward({all})",
}
OTHERS = {
    **dict.fromkeys(["unchecked_cast", "unchecked_unwrap_optional", "_unwrap_optional", "wait"], "{0}"),
    "EnumValue": "{0}.value",
    "EnumName": "{0}.name",
    "RaiseException": "raise torch.jit.Error({0})",
    "format": "formatted({all})",
    "str": "formatted('{{}}', {0})",
    "warn": "warn({0})",
    "Print": "pass",
    "is_grad_enabled": "torch.is_grad_enabled()",
    "set_grad_enabled": "torch.set_grad_enabled({0})",
    "manual_seed.": "torch.manual_seed({0})",
}
TEMPLATES = NUMBERS | CONTAINERS | TENSORS | OTHERS
# The dispatcher has these too, but their templates come first.
PREFERRED = frozenset(
    "size stride is_contiguous contiguous is_floating_point is_complex is_leaf requires_grad_ dim numel "  # noqa: SIM905
    "storage_offset _convolution _native_multi_head_attention _transformer_encoder_layer_fwd split split_with_sizes "
    "chunk unbind stack cat concat vstack hstack pad_sequence".split()
)
_PLAIN = (bool, int, float, str, type(None), torch.device)


def real(name: str, number: Any) -> Any:
    if type(number) in (int, float, complex):
        # TorchScript's own gives NaN where Python's would raise an error.
        return getattr(getattr(torch.ops.aten, name), type(number).__name__)(number)
    return getattr(torch, name)(number_tensor(number).double()).item()


def range_length(start: Any, stop: Any, step: Any) -> Any:
    return torch.sym_max(0, -((start - stop) // step))


def extreme(pick: Callable[[Any, Any], Any], *operands: Any) -> Any:
    """Of two numbers, of the numbers in a list, or of two lists."""
    if len(operands) == 2 and isinstance(operands[0], list):
        return (min if pick is torch.sym_min else max)(operands)
    # Where one is NaN, the interpreter keeps the second of two numbers, but the first in a list.
    found, *rest = operands[::-1] if len(operands) == 2 else operands[0]
    for number in rest:
        found = in_order(pick, found, number)
    return found


def number_tensor(number: Any) -> torch.Tensor:
    return torch.tensor(number, dtype=torch.float64 if isinstance(number, float | torch.SymFloat) else None)


def formatted(text: str, *values: Any) -> Any:
    if all(type(value) in _PLAIN for value in values):
        return torch.ops.aten.format(text, *values)
    return marked(text.replace("{", "{{").replace("}", "}}").replace("{{}}", "{}").format(*values))


NAMESPACE: dict[str, Any] = {
    **{function.__name__: function for function in (real, range_length, extreme, number_tensor, formatted)},
    **{"torch": torch, "math": math, "fused": fused, "warn": warnings.warn},
    **{"decoded": torchscript.decoded, "encoded": torchscript.encoded},
}
