"""Reads the source around a test, to find an answer that needs no assumption and no data.

Libraries write `length > 1 and mask is None`, where a later operand may settle the matter; and `assert` or
`if …: raise`, where only one answer lets the model go on; and `if a != b: x = x.expand(a)`, where the body is right
for either answer.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import linecache
import re
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

# Functions that only report the mode that PyTorch is in.
_MODE_QUERY = re.compile(r"is_\w*(compiling|exporting|tracing|scripting)")
_PLAIN = (bool, int, float, str, type(None))
_BETWEEN = ("CACHE", "COPY", "EXTENDED_ARG", "NOT_TAKEN")
# The tests in these functions of PyTorch's only pick a faster kernel, or reject statistics over one element.
_IMMATERIAL = {
    torch.nn.modules.transformer._detect_is_causal_mask.__code__,
    *(getattr(torch.nn.functional, f"_verify_{name}_size").__code__ for name in ("batch", "spatial")),
}

_Span = tuple[int | None, ...]


class _Unknown(Exception):
    """An operand cannot be evaluated without a risk of side effects."""


class _Chain(NamedTuple):
    """An `and` or an `or`, as one of its operands sees it."""

    going_on: bool
    later: list[ast.expr]
    only_tested: bool


class _Tests(NamedTuple):
    """The tests of a file, by their span. `equalities` are the comparisons that must find two sides equal.

    `expansions` has the tensor and the sizes of each `expand` that is all that an inequality guards.
    """

    chains: dict[_Span, _Chain]
    required: dict[_Span, bool]
    equalities: set[_Span]
    sides: dict[_Span, list[ast.expr]]
    expansions: dict[_Span, list[ast.expr]]


def settled(frame: FrameType) -> bool | None:
    """The answer to give to the test that `frame` is making, if either answer leads to the same result."""
    if frame.f_code in _IMMATERIAL:
        return False
    span, tested = _running(frame.f_code, frame.f_lasti)
    tests = _tests(frame.f_code)
    chain = tests.chains.get(span) if tested else None
    try:
        if not tested and span in tests.sides:
            # Python compares the items of two tuples before their lengths.
            a, b = (_evaluated(side, frame) for side in tests.sides[span])
            return False if isinstance(a, tuple) and isinstance(b, tuple) and len(a) != len(b) else None
        if tested and span in tests.expansions:
            return _expands_idly(tests.sides[span], tests.expansions[span], frame) or None
        for operand in chain.later if chain else ():
            value = _evaluated(operand, frame)
            if not isinstance(value, _PLAIN):
                return None
            if chain and bool(value) is not chain.going_on:
                return chain.going_on if chain.only_tested or type(value) is bool else None
    except _Unknown:
        pass
    return None


def _expands_idly(sides: list[ast.expr], expansion: list[ast.expr], frame: FrameType) -> bool:
    """Whether an `expand` changes no size where the two sides are equal."""
    compared = {_written(_evaluated(side, frame)) for side in sides}
    tensor, *sizes = (_evaluated(node, frame) for node in expansion)
    if not isinstance(tensor, torch.Tensor) or tensor.dim() != len(sizes):
        return False
    pairs = zip(map(_written, tensor.shape), map(_written, sizes), strict=True)
    return all(new in (-1, old) or {old, new} == compared for old, new in pairs)


def _written(size: Any) -> Any:
    """A size as the IR has it, where `==` asks no question."""
    if isinstance(size, torch.SymInt):
        return size.node.size
    if type(size) is not int:
        raise _Unknown
    return size


def required(frame: FrameType, is_equality: bool) -> bool | None:
    """The answer without which the test that `frame` is making leads straight to an exception."""
    span, tested = _running(frame.f_code, frame.f_lasti)
    tests = _tests(frame.f_code)
    # A comparison of two shapes tests their sizes one by one.
    return tests.required.get(span) if tested else True if is_equality and span in tests.equalities else None


def instruction(code: CodeType, offset: int) -> tuple[str, int]:
    """The name and the offset of the instruction at or before `offset`, which may point into an inline cache."""
    while (name := dis.opname[code.co_code[offset]]) in _BETWEEN:
        offset -= 2
    return name, offset


@lru_cache(maxsize=1024)
def _running(code: CodeType, offset: int) -> tuple[_Span, bool]:
    """The expression whose truth is being tested, and True; or the one being computed, and False."""
    name, offset = instruction(code, offset)
    tested = "JUMP" in name or name == "TO_BOOL"
    if tested:
        name, offset = instruction(code, offset - 2)
    return next(islice(code.co_positions(), offset // 2, None)), tested


def _span(node: ast.expr) -> _Span:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


@lru_cache(maxsize=256)
def _tests(code: CodeType) -> _Tests:
    """Parse only the function, where it can stand alone: a library's file can be very long."""
    tests = _Tests({}, {}, set(), {}, {})
    last = max((end for _, end, _, _ in code.co_positions() if end), default=0)
    lines = linecache.getlines(code.co_filename)
    own = "".join(lines[code.co_firstlineno - 1 : last])
    opening = "if 1:\n" if own[:1].isspace() else ""
    for source in ("\n" * (code.co_firstlineno - 1 - bool(opening)) + opening + own, "".join(lines)):
        with contextlib.suppress(SyntaxError, ValueError):
            _collect(list(ast.walk(ast.parse(source))), tests)
            break
    return tests


def _collect(nodes: list[ast.AST], tests: _Tests) -> None:
    conditions = {node.test for node in nodes if isinstance(node, ast.If | ast.IfExp | ast.While)}
    for node in nodes:
        if isinstance(node, ast.BoolOp):
            for index, operand in enumerate(node.values):
                if not isinstance(operand, ast.Compare) or len(operand.ops) == 1:
                    later = node.values[index + 1 :]
                    tests.chains[_span(operand)] = _Chain(isinstance(node.op, ast.And), later, node in conditions)
        elif isinstance(node, ast.Compare) and [type(test) for test in node.ops] in ([ast.Eq], [ast.NotEq]):
            tests.sides[_span(node)] = [node.left, *node.comparators]
        elif isinstance(node, ast.Assert):
            _require(node.test, True, tests)
        elif isinstance(node, ast.If) and isinstance(node.body[0], ast.Raise):
            _require(node.test, False, tests)
        match node:
            case ast.If(
                ast.Compare(_, [ast.NotEq()], _) as test,
                [ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name() as tensor, "expand"), sizes, []))],
                [],
            ) if tensor.id == name:
                tests.expansions[_span(test)] = [tensor, *sizes]


def _require(node: ast.expr, answer: bool, tests: _Tests) -> None:
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            _require(operand, not answer, tests)
        case ast.BoolOp(kind, operands):
            for operand in operands if isinstance(kind, ast.And) is answer else operands[-1:]:
                _require(operand, answer, tests)
        case ast.Compare(_, [ast.Eq() | ast.NotEq() as test], _) if isinstance(test, ast.Eq) is answer:
            tests.equalities.add(_span(node))
            tests.required[_span(node)] = answer
        case ast.Compare(_, [_, _, *_], _) if not answer:
            pass
        case _:
            tests.required[_span(node)] = answer


def _evaluated(node: ast.expr, frame: FrameType) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            code = frame.f_code
            is_local = name in code.co_varnames + code.co_cellvars + code.co_freevars
            return _member(frame.f_locals if is_local else frame.f_globals, name)
        case ast.Attribute(holder, "shape") | ast.Call(ast.Attribute(holder, "size"), [], []) if isinstance(
            tensor := _evaluated(holder, frame), torch.Tensor
        ):
            return tensor.shape
        case ast.Subscript(holder, ast.Constant(int() as axis)) if isinstance(
            shape := _evaluated(holder, frame), torch.Size
        ) and axis < len(shape):
            return shape[axis]
        case ast.Call(ast.Attribute(holder, "size"), [ast.Constant(int() as axis)], []) if (
            isinstance(tensor := _evaluated(holder, frame), torch.Tensor) and axis < tensor.dim()
        ):
            return tensor.shape[axis]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as value)):
            return -value
        case ast.Attribute(holder, name):
            owner = _evaluated(holder, frame)
            if isinstance(owner, torch.Tensor) or hasattr(type(owner), name):
                raise _Unknown
            return _member(getattr(owner, "__dict__", {}), name)
        case ast.UnaryOp(ast.Not(), operand) if isinstance(value := _evaluated(operand, frame), _PLAIN):
            return not value
        case ast.Compare(left, [ast.Is() | ast.IsNot() as test], [right]):
            return (_evaluated(left, frame) is _evaluated(right, frame)) is isinstance(test, ast.Is)
        case ast.Call(ast.Name(name) | ast.Attribute(_, name) as function, [], []) if _MODE_QUERY.fullmatch(name):
            return bool(_evaluated(function, frame)())
    raise _Unknown


def _member(namespace: Any, name: str) -> Any:
    if name not in namespace:
        raise _Unknown
    return namespace[name]
