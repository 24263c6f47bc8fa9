"""Finds the syntax of a function, and compiles syntax so that it can take that function's place."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import inspect
import itertools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

Function = ast.FunctionDef | ast.Lambda

# A function is compiled here without its module. These instructions depend on which names that module imports.
_INCIDENTAL = frozenset({"PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME"})


def nested(code: CodeType) -> Iterator[CodeType]:
    """A code object, and all that are defined inside it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested(constant)


def syntax(code: CodeType) -> Function | None:
    """The definition that compiles to `code`. A file that has changed since it was imported has none."""
    for node in _candidates(code):
        asserts = {
            line for one in ast.walk(node) if isinstance(one, ast.Assert) for line in range(one.lineno, _last(one) + 1)
        }
        with contextlib.suppress(SyntaxError):
            again = compiled(node, code)
            # Import hooks instrument `assert` statements.
            if again.co_code == code.co_code and again.co_consts == code.co_consts and again.co_names == code.co_names:
                if _places(again) == _places(code):
                    return node
            elif _steps(again, asserts) == _steps(code, asserts):
                return node
    return None


def _last(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def _places(code: CodeType) -> Any:
    return code.co_varnames, code.co_freevars


def _candidates(code: CodeType) -> Iterator[Function]:
    """Parse only the function, where it can stand alone: a library's file can be very long."""
    lines = linecache.getlines(code.co_filename)
    first = code.co_firstlineno
    last = max((end for inner in nested(code) for _, end, _, _ in inner.co_positions() if end), default=0)
    own = "".join(lines[first - 1 : last])
    opening = "if 1:\n" if own[:1].isspace() else ""
    for text in ("\n" * (first - 1 - bool(opening)) + opening + own, "".join(lines)):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text)
        except (SyntaxError, ValueError):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == first:
                yield node
            elif isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                yield from [node] * (first in (node.lineno, *(one.lineno for one in node.decorator_list)))


def _steps(code: CodeType, skipped: set[int]) -> list[Any]:
    """The instructions outside some lines, without what depends on their offsets."""
    steps: list[Any] = [code.co_varnames[: code.co_argcount], code.co_freevars]
    for step in dis.get_instructions(code):
        line = step.positions and step.positions.lineno
        if step.opname in _INCIDENTAL or line in skipped or (skipped and _is_duplicated(step)):
            continue
        operand = None if step.opcode in dis.hasjrel or is_own_name(step.argval, code) else step.argval
        operand = _steps(operand, skipped) if type(operand) is CodeType else (type(operand), operand)
        steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand))
    return steps


def is_own_name(constant: Any, code: CodeType) -> bool:
    """The body of a class holds its qualified name, which differs where a function is compiled on its own."""
    return not code.co_flags & inspect.CO_OPTIMIZED and type(constant) is str and constant == code.co_qualname


def _is_duplicated(step: dis.Instruction) -> bool:
    """The compiler lays out the ends of blocks by what precedes them."""
    return step.opname.startswith(("JUMP", "RETURN")) or (step.opname == "LOAD_CONST" and step.argval is None)


def compiled(node: Function, like: CodeType) -> CodeType:
    """The code of a definition, with the free variables of `like`, and with its class for private names."""
    if isinstance(node, ast.FunctionDef):
        node.decorator_list, node.returns = [], None
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    parts = like.co_qualname.split(".")
    classes = [name for name, after in itertools.pairwise(parts) if "<" not in name and after != "<locals>"]
    holder = classes[-1] if classes else "_"
    own = [name for name in (holder, like.co_name) if name.isidentifier() and name not in like.co_freevars]
    free = ", ".join(name for name in like.co_freevars if name != "__class__")
    module: Any = ast.parse(f"def outer({free}):\n global {', '.join([*own, '_outer'])}\n class {holder}: pass")
    module.body[0].body[1].body = [
        node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)
    ]
    flags = like.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(3):
        code = next(constant for constant in code.co_consts if type(constant) is CodeType)
    return code
