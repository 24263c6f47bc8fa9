"""Makes the code that takes the place of a function's own."""

from __future__ import annotations

import ast
import functools
from types import CodeType, ModuleType
from typing import Any

from popgen.trace.rewriting import renaming, source, syntax
from popgen.trace.rewriting.marks import RENAMED, REWRITTEN
from popgen.trace.rewriting.statements import Rewriter


def replacement(code: CodeType, namespace: dict[str, Any], runtime: ModuleType) -> CodeType:
    if new := rewritten(code, code.co_filename, runtime):
        return new
    new = renaming.renamed(code, namespace, runtime.global_stand_in)
    return _finished(new, code.co_name, code.co_qualname, RENAMED, None)


@functools.lru_cache(maxsize=1024)
def rewritten(code: CodeType, file: str, runtime: ModuleType) -> CodeType | None:
    """None for a function without source. Equal code objects may come from different files, so `file` is in the key."""
    node = source.syntax(code)
    if node is None:
        return None
    new = source.compiled(ast.fix_missing_locations(Rewriter().visit(node)), code)
    if new.co_freevars != code.co_freevars:
        return None
    return _finished(new, code.co_name, code.co_qualname, REWRITTEN, runtime)


def _finished(code: CodeType, name: str, qualified: str, mark: object, runtime: Any) -> CodeType:
    """Give the functions that rewriting has added the name of the one around them, for tracebacks and messages."""

    def finish(constant: Any) -> Any:
        if source.is_own_name(constant, code):
            return qualified
        if type(constant) is not CodeType:
            return runtime if type(constant) is str and constant == syntax.RUNTIME else constant
        if not constant.co_name.isidentifier():
            return _finished(constant, name, qualified, mark, runtime)
        return _finished(constant, constant.co_name, f"{qualified}.<locals>.{constant.co_name}", mark, runtime)

    return code.replace(co_consts=(*map(finish, code.co_consts), mark), co_name=name, co_qualname=qualified)
