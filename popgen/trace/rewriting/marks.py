"""Tells rewritten code from the original."""

from types import CodeType

# The last constant of a code object says what has been done to it.
REWRITTEN, RENAMED = object(), object()


def is_rewritten(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is REWRITTEN


def is_renamed(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is RENAMED


def identity(code: CodeType) -> object:
    """What stays the same from one trace to the next, even for code that the model compiles in each call."""
    if code.co_filename[:1] != "<" or is_rewritten(code):
        return id(code)
    return code.co_filename, code.co_firstlineno, code.co_code, code.co_names
