"""Reads the source around a test, to find an answer that needs no assumption and no data.

Libraries write `length > 1 and mask is None`, where a later operand may settle the matter; and `assert` or
`if …: raise`, where only one answer lets the model go on; and `if a != b: x = x.expand(a)`, where the body is right
for either answer.
"""

from __future__ import annotations

import ast
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from popgen.trace.python.frames import PLAIN, Span, Unknown, evaluated, running, span_of, syntax

# The tests in these functions of PyTorch's only pick a faster kernel, or reject statistics over one element.
_IMMATERIAL = {
    torch.nn.modules.transformer._detect_is_causal_mask.__code__,
    *(getattr(torch.nn.functional, f"_verify_{name}_size").__code__ for name in ("batch", "spatial")),
}


class _Chain(NamedTuple):
    """An `and` or an `or`, as one of its operands sees it."""

    going_on: bool
    later: list[ast.expr]
    only_tested: bool


class _Tests(NamedTuple):
    """The tests of a file, by their span. `equalities` are the comparisons that must find two sides equal.

    `expansions` has the tensor and the sizes of each `expand` that is all that an inequality guards.
    """

    chains: dict[Span, _Chain]
    required: dict[Span, bool]
    equalities: set[Span]
    sides: dict[Span, list[ast.expr]]
    expansions: dict[Span, list[ast.expr]]


def settled(frame: FrameType) -> bool | None:
    """The answer to give to the test that `frame` is making, if either answer leads to the same result."""
    if frame.f_code in _IMMATERIAL:
        return False
    span, tested = running(frame.f_code, frame.f_lasti)
    tests = _tests(frame.f_code)
    chain = tests.chains.get(span) if tested else None
    try:
        if not tested and span in tests.sides:
            # Python compares the items of two tuples before their lengths.
            a, b = (evaluated(side, frame) for side in tests.sides[span])
            return False if isinstance(a, tuple) and isinstance(b, tuple) and len(a) != len(b) else None
        if tested and span in tests.expansions:
            return _expands_idly(tests.sides[span], tests.expansions[span], frame) or None
        for operand in chain.later if chain else ():
            value = evaluated(operand, frame)
            if not isinstance(value, PLAIN):
                return None
            if chain and bool(value) is not chain.going_on:
                return chain.going_on if chain.only_tested or type(value) is bool else None
    except Unknown:
        pass
    return None


def _expands_idly(sides: list[ast.expr], expansion: list[ast.expr], frame: FrameType) -> bool:
    """Whether an `expand` changes no size where the two sides are equal."""
    compared = {_written(evaluated(side, frame)) for side in sides}
    tensor, *sizes = (evaluated(node, frame) for node in expansion)
    if not isinstance(tensor, torch.Tensor) or tensor.dim() != len(sizes):
        return False
    pairs = zip(map(_written, tensor.shape), map(_written, sizes), strict=True)
    return all(new in (-1, old) or {old, new} == compared for old, new in pairs)


def _written(size: Any) -> Any:
    """A size as the IR has it, where `==` asks no question."""
    if isinstance(size, torch.SymInt):
        return size.node.size
    if type(size) is not int:
        raise Unknown
    return size


def required(frame: FrameType, is_equality: bool) -> bool | None:
    """The answer without which the test that `frame` is making leads straight to an exception."""
    span, tested = running(frame.f_code, frame.f_lasti)
    tests = _tests(frame.f_code)
    # A comparison of two shapes tests their sizes one by one.
    return tests.required.get(span) if tested else True if is_equality and span in tests.equalities else None


@lru_cache(maxsize=256)
def _tests(code: CodeType) -> _Tests:
    tests = _Tests({}, {}, set(), {}, {})
    _collect(syntax(code), tests)
    return tests


def _collect(nodes: list[ast.AST], tests: _Tests) -> None:
    conditions = {node.test for node in nodes if isinstance(node, ast.If | ast.IfExp | ast.While)}
    for node in nodes:
        if isinstance(node, ast.BoolOp):
            for index, operand in enumerate(node.values):
                if not isinstance(operand, ast.Compare) or len(operand.ops) == 1:
                    later = node.values[index + 1 :]
                    tests.chains[span_of(operand)] = _Chain(isinstance(node.op, ast.And), later, node in conditions)
        elif isinstance(node, ast.Compare) and [type(test) for test in node.ops] in ([ast.Eq], [ast.NotEq]):
            tests.sides[span_of(node)] = [node.left, *node.comparators]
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
                tests.expansions[span_of(test)] = [tensor, *sizes]


def _require(node: ast.expr, answer: bool, tests: _Tests) -> None:
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            _require(operand, not answer, tests)
        case ast.BoolOp(kind, operands):
            for operand in operands if isinstance(kind, ast.And) is answer else operands[-1:]:
                _require(operand, answer, tests)
        case ast.Compare(_, [ast.Eq() | ast.NotEq() as test], _) if isinstance(test, ast.Eq) is answer:
            tests.equalities.add(span_of(node))
            tests.required[span_of(node)] = answer
        case ast.Compare(_, [_, _, *_], _) if not answer:
            pass
        case _:
            tests.required[span_of(node)] = answer
