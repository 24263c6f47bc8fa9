"""Breaks long lines of C++."""

from __future__ import annotations

import re
from collections.abc import Iterator

_WIDTH = 120
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|//.*|(?P<gap>, | (?:&&|\|\||[?:=]) )|[({\[]|[)}\]]')


def wrapped(text: str) -> str:
    return "\n".join(part for line in text.split("\n") for part in (_broken(line) if len(line) > _WIDTH else [line]))


def _broken(line: str) -> Iterator[str]:
    """Each break is at the least nested gap in the second half of the line, and never in a string or a comment."""
    gaps: list[tuple[int, int]] = []
    depth = 0
    for token in _TOKEN.finditer(line):
        if token["gap"]:
            gaps.append((token.end(), depth))
        depth += (token[0] in "({[") - (token[0] in ")}]")
    indent, start, passed = "", 0, 0
    while len(indent) + len(line) - start > _WIDTH and passed < len(gaps):
        limit, reach = start + _WIDTH - len(indent) + 1, passed + 1
        while reach < len(gaps) and gaps[reach][0] <= limit:
            reach += 1
        late = [i for i in range(passed, reach) if gaps[i][0] > limit - _WIDTH // 2] or [reach - 1]
        chosen = min(late, key=lambda i: (gaps[i][1], -i))
        yield indent + line[start : gaps[chosen][0] - 1]
        indent, start, passed = " " * (len(line) - len(line.lstrip()) + 4), gaps[chosen][0], chosen + 1
    yield indent + line[start:]
