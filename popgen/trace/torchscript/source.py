"""Translates a TorchScript graph into the source of a Python function.

Nothing from the graph becomes code: variables are numbered, and a string is either a literal or an item of a table.
"""

from __future__ import annotations

import re
from collections import namedtuple
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from keyword import iskeyword
from typing import Any

import torch

from popgen.pytorch import torchscript
from popgen.trace.torchscript.builtins import PREFERRED, TEMPLATES

_UNBOUNDED = 2**63 - 1  # The count of a `while` loop.
_ENUMERATION = re.compile(r"ScalarType|Layout|MemoryFormat")
_HOLDS_TENSORS = re.compile(r"Tensor|\bt\b|\btVal\b|Any")
# `torch.jit.trace` computes sizes in tensors without axes. These are the same steps on numbers.
_ON_SIZES = {"add": "{0} + {1} * {2}", "sub": "{0} - {1} * {2}", "rsub": "{1} - {0} * {2}", "mul": "{0} * {1}"}
_ON_SIZES |= {"floor_divide": "{0} // {1}", "remainder": "{0} % {1}", "neg": "-{0}"}


class Translation:
    """`lines` define `function`. Each has the node in `nodes` that it comes from, and reads the globals in `table`.

    `constants` are the tensors that the graph holds, with their names in it. Blocks nest to the depth `deepest`.
    """

    def __init__(self, graph: Any, is_method: bool) -> None:
        self.lines: list[str] = []
        self.nodes: list[Any] = []
        self.table: dict[str, Any] = {}
        self.constants: list[tuple[str, torch.Tensor]] = []
        self._graph = graph  # Its nodes live only as long as it does.
        self._names: dict[int, str] = {}
        self._sizes: dict[int, str] = {}
        self._node: Any = None
        self.deepest = self._depth = self._count = 0
        inputs = list(graph.inputs())
        if is_method:
            self._names[inputs.pop(0).unique()] = "self"
        with self._block(f"def function({', '.join(map(self._new, inputs))}):"):
            self._translate(graph)
            self._write(f"return {self._all(graph.outputs()) or None}")

    # Text

    def _write(self, line: str) -> None:
        self.lines.append("    " * self._depth + line + "\n")
        self.nodes.append(self._node)

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._write(header)
        node, length = self._node, len(self.lines)
        self._depth += 1
        self.deepest = max(self.deepest, self._depth)
        yield
        if len(self.lines) == length:
            self._write("pass")
        self._depth, self._node = self._depth - 1, node

    def _variable(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _new(self, value: Any) -> str:
        name = self._names[value.unique()] = self._variable()
        return name

    def _name(self, value: Any) -> str:
        return self._names[value.unique()]

    def _all(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self._name, values))

    def _literal(self, constant: Any) -> str:
        if type(constant) in (bool, int, str, type(None)):
            return f"({constant!r})" if type(constant) is int and constant < 0 else ascii(constant)
        name = f"k{len(self.table)}"
        self.table[name] = constant
        return name

    def _assign(self, node: Any, expression: str, unpack: bool = False) -> None:
        names = ", ".join(map(self._new, node.outputs()))
        self._write(f"[{names}] = {expression}" if unpack else f"{names} = {expression}" if names else expression)

    def _move(self, targets: list[str], values: Iterable[Any]) -> None:
        pairs = [(target, self._name(value)) for target, value in zip(targets, values, strict=True)]
        if pairs := [pair for pair in pairs if pair[0] != pair[1]]:
            self._write(f"{', '.join(target for target, _ in pairs)} = {', '.join(value for _, value in pairs)}")

    def _refuse(self, node: Any, what: str) -> None:
        """Only a run that comes here is refused."""
        self._assign(node, f"refuse({what!a})")

    # Nodes

    def _translate(self, block: Any) -> None:
        for node in block.nodes():
            self._node = node
            namespace, _, name = node.kind().partition("::")
            special = getattr(self, f"_on_{name}", None) if namespace == "prim" else None
            (special or self._call)(node)

    def _call(self, node: Any) -> None:
        kind, text, operands = node.kind(), node.schema(), list(map(self._name, node.inputs()))
        namespace, _, name = kind.partition("::")
        schema = None if text == "(no schema)" else torchscript.parse_schema(text)
        overload = schema.overload_name if schema else ""
        is_dispatched = schema is not None and torchscript.has_kernel(kind, overload)
        if self._size_step(node, name, operands):
            return
        for position, argument in enumerate(schema.arguments if schema and is_dispatched else ()):
            if enumeration := _ENUMERATION.search(str(argument.real_type)):
                operands[position] = f"decoded({enumeration[0]!r}, {operands[position]})"
        keys = [key for key in (kind, f"{name}.{overload}", name) if key in TEMPLATES]
        if keys and namespace in ("aten", "prim") and (not is_dispatched or name in PREFERRED):
            template = TEMPLATES[keys[0]]
            out = self._new(node.output()) if "{out}" in template and node.hasUses() else "_"
            line = template.format(*operands, all=", ".join(operands), rest=", ".join(operands[1:]), out=out)
            if "{out}" in template:
                for statement in line.split("; ")[: 1 + node.hasUses()]:
                    self._write(statement)
            else:
                self._assign(node, line, node.outputsSize() > 1)
        elif schema and (is_dispatched or not (_HOLDS_TENSORS.search(text) or schema.is_mutable)):
            function = reduce(_attribute, (namespace, name, overload or "default"), "torch.ops")
            keywords = {one.name: operands[i] for i, one in enumerate(schema.arguments) if one.kwarg_only}
            arguments = operands[: len(operands) - len(keywords)]
            arguments += [f"**{{{', '.join(f'{key!a}: {x}' for key, x in keywords.items())}}}"] * bool(keywords)
            self._assign(node, f"{function}({', '.join(arguments)})", node.outputsSize() > 1)
        else:
            self._refuse(node, f"the operator `{kind}{f'.{overload}' if overload else ''}`")

    def _size_step(self, node: Any, name: str, operands: list[str]) -> bool:
        """Follow a size through the tensors that a traced graph puts it in. Whether the node needs no more."""
        sizes = [self._sizes.get(value.unique()) for value in node.inputs()]
        if name == "Int" and sizes[0]:
            self._names[node.output().unique()] = sizes[0]
            return True
        pairs = zip(node.inputs(), sizes, operands, strict=True)
        numbers = [operand if str(value.type()) == "int" else size for value, size, operand in pairs]
        template = "{0}" if name == "NumToTensor" else _ON_SIZES.get(name) if any(sizes) else None
        if template and all(numbers) and _is_only_read(node.output()):
            size = self._sizes[node.output().unique()] = self._variable()
            self._write(f"{size} = {template.format(*numbers)}")
        return False

    def _on_Constant(self, node: Any) -> None:
        value = node.output()
        if value.type().kind() == "FunctionType":
            self._names[value.unique()] = "None"
            return
        constant = value.toIValue()
        self._names[value.unique()] = self._literal(constant)
        if isinstance(constant, list | dict):
            self._assign(node, f"{self._name(value)}.copy()")
        elif isinstance(constant, torch.Tensor):
            self.constants.append((value.debugName(), constant))
            if constant.dtype == torch.int64 and not constant.dim() and _is_only_read(value):
                self._sizes[value.unique()] = self._literal(constant.item())

    def _on_Uninitialized(self, node: Any) -> None:
        self._names[node.output().unique()] = "unset"

    def _on_GetAttr(self, node: Any) -> None:
        self._assign(node, f"getattr({self._all(node.inputs())}, {node.s('name')!a})")

    def _on_SetAttr(self, node: Any) -> None:
        holder, value = map(self._name, node.inputs())
        self._write(f"setattr({holder}, {node.s('name')!a}, {value})")

    def _on_CreateObject(self, node: Any) -> None:
        self._assign(node, f"new_object({node.output().type().qualified_name()!a})")

    def _on_CallMethod(self, node: Any) -> None:
        """Only a call through an interface is left after inlining."""
        self._assign(node, f"call_method({node.s('name')!a}, {self._all(node.inputs())})")

    def _on_PythonOp(self, node: Any) -> None:
        tensors, others = map(self._name, node.inputs()), map(self._literal, node.scalar_args())
        arguments = "".join(f", {next(tensors if kind == 'd' else others)}" for kind in node.cconv())
        self._assign(node, f"call_python({self._literal(node.pyobj())}{arguments})", node.outputsSize() > 1)

    def _on_Enter(self, node: Any) -> None:
        name = re.sub(r"___torch_mangle_\d+\.", "", node.input().type().qualified_name())
        if name == "__torch__.torch.autograd.grad_mode.no_grad":
            self._write(f"{self._all(node.inputs())}.prev = torch.is_grad_enabled()")
            self._assign(node, "torch.set_grad_enabled(False)")
        else:
            self._refuse(node, f"a `with` block of `{name.removeprefix('__torch__.')}`")

    def _on_Exit(self, node: Any) -> None:
        self._assign(node, f"torch.set_grad_enabled({self._all(node.inputs())}.prev)")

    def _on_ListConstruct(self, node: Any) -> None:
        self._assign(node, f"[{self._all(node.inputs())}]")

    def _on_TupleConstruct(self, node: Any) -> None:
        items, kind = self._all(node.inputs()), node.output().type()
        if fields := _fields(kind.str()):
            named: Any = namedtuple("NamedTuple", fields, rename=True)  # type: ignore[misc]
            self._assign(node, f"{self._literal(torchscript.python_class(kind.annotation_str) or named)}({items})")
        else:
            self._assign(node, f"({items},)" if items else "()")

    def _on_DictConstruct(self, node: Any) -> None:
        names = list(map(self._name, node.inputs()))
        self._assign(node, f"{{{', '.join(f'{k}: {x}' for k, x in zip(names[::2], names[1::2], strict=True))}}}")

    def _on_ListUnpack(self, node: Any) -> None:
        self._assign(node, self._all(node.inputs()), unpack=True)

    _on_TupleUnpack = _on_ListUnpack

    def _on_TupleSlice(self, node: Any) -> None:
        self._assign(node, f"{self._all(node.inputs())}[{node.i('beg')}:{node.i('end')}]")

    def _on_ConstantChunk(self, node: Any) -> None:
        self._assign(node, f"{self._all(node.inputs())}.chunk({node.i('chunks')}, {node.i('dim')})", unpack=True)

    def _on_isinstance(self, node: Any) -> None:
        self._assign(node, f"is_instance({self._all(node.inputs())}, {self._literal(tuple(node.tys('types')))})")

    def _on_fork(self, node: Any) -> None:
        """The work is done at once. The subgraph numbers its values anew."""
        graph, outer = node.g("Subgraph").copy(), (self._names, self._sizes)
        self._literal(graph)
        torchscript.inline(graph)
        pairs = zip(graph.inputs(), node.inputs(), strict=True)
        self._names, self._sizes = {inner.unique(): self._name(value) for inner, value in pairs}, {}
        self._translate(graph)
        result = self._all(graph.outputs())
        self._names, self._sizes = outer
        self._assign(node, result)

    def _on_If(self, node: Any) -> None:
        targets = list(map(self._new, node.outputs()))
        for header, block in zip([f"if {self._all(node.inputs())}:", "else:"], node.blocks(), strict=True):
            with self._block(header):
                self._translate(block)
                self._move(targets, block.outputs())

    def _on_Loop(self, node: Any) -> None:
        (count, *first), (block,) = node.inputs(), node.blocks()
        (index, *carried), last = block.inputs(), list(block.outputs())
        going, counter, state = self._variable(), self._new(index), list(map(self._new, carried))
        self._names.update({value.unique(): name for value, name in zip(node.outputs(), state, strict=True)})
        is_while = self._name(count) == str(_UNBOUNDED)
        always = not is_while and first[0].toIValue() is last[0].toIValue() is True
        self._move([going, *state][always:], first[always:])
        if is_while and index.uses():
            self._write(f"{counter} = 0")
        with self._block(f"while {going}:" if is_while else f"for {counter} in range({self._name(count)}):"):
            if not is_while and not always:
                with self._block(f"if not {going}:"):
                    self._write("break")
            self._translate(block)
            self._move([going, *state][always:], last[always:])
            if is_while and index.uses():
                self._write(f"{counter} = {counter} + 1")


def _attribute(holder: str, name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not iskeyword(name) and not name.startswith("__")
    return f"{holder}.{name}" if is_plain else f"getattr({holder}, {name!a})"


def _is_only_read(value: Any) -> bool:
    """Whether no operator writes to a tensor or takes a view of it."""
    return not any("(a" in use.user.schema() or use.user.schema() == "(no schema)" for use in value.uses())


def _fields(kind: str) -> list[str]:
    """The names in a type such as `NamedTuple(a : Tensor, b : (int, int))`."""
    if not kind.startswith("NamedTuple("):
        return []
    inner = kind.removeprefix("NamedTuple(")
    while (flat := re.sub(r"\([^()]*\)", "", inner)) != inner:
        inner = flat
    return re.findall(r"(\w+) : ", inner)
