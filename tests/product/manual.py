"""Runs the code blocks of a page of the manual, as CONTRIBUTING.md describes them."""

import contextlib
import doctest
import functools
import io
import itertools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import click

from popgen import cli
from popgen._paths import GENERATED
from popgen.codegen.analysis import analyse
from tests.codegen.language import PRELUDE

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+)\n")
_RULE = re.compile(r"^(@spec|@gradient|@inverse|@rewrite|expand|convert)\(", re.MULTILINE)
_NUMBERS = itertools.count()


class Block(NamedTuple):
    """`output` is the text block right after it, if there is one."""

    language: str
    code: str
    output: str


def blocks(text):
    return [Block(*found) for found in _BLOCK.findall(text)]


def prose(text):
    return _BLOCK.sub("", text)


def anchor(heading):
    """As both GitHub and MkDocs make it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def anchors(page):
    return [anchor(one) for one in re.findall(r"^#+ (.*)", prose(page.read_text(encoding="utf-8")), re.MULTILINE)]


def run(block, scope):
    """Files go to the current folder. `scope` holds the Python variables of the page so far."""
    first_line, _, rest = block.code.partition("\n")
    if named := _FILE_NAME.match(block.code):
        Path(named[1]).parent.mkdir(exist_ok=True)
        Path(named[1]).write_text(block.code, encoding="utf-8")
    elif first_line in ("# Generated", "// Generated"):
        assert rest in generated_code(block.language), f"popgen no longer generates:\n{rest}"
    elif block.language == "python" and _RULE.search(block.code):
        analyse([_saved(PRELUDE + block.code)])
    elif block.language == "python":
        path = _saved(block.code)  # The tracer and its errors read the source.
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block.code, str(path), "exec"), scope)
        _compare(block.output or "...", printed.getvalue())
    elif block.language == "console":
        for step in re.split(r"^\$ ", block.code, flags=re.MULTILINE)[1:]:
            command, _, output = step.partition("\n")
            _compare(output, _popgen(command) if command.startswith("popgen ") else _shell(command))
    elif block.language == "sh":
        for command in re.findall(r"^popgen (.*)", block.code, re.MULTILINE):
            name, *arguments = shlex.split(command, comments=True)
            cli.app.commands[name].make_context(name, arguments, click.Context(cli.app))


@functools.cache
def generated_code(language):
    paths = (GENERATED / language).rglob("*.py" if language == "python" else "*.cpp")
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def _saved(code):
    path = Path(f"example{next(_NUMBERS)}.py").absolute()
    path.write_text(code, encoding="utf-8")
    return path


def _compare(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    matches = doctest.OutputChecker().check_output(shown, printed, flags)
    assert matches, f"The page shows:\n{shown}\nThe example prints:\n{printed}"


def _popgen(command):
    """In this process, which has imported torch already. An error shows in the output."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed), contextlib.suppress(SystemExit):
        cli.main(shlex.split(command)[1:])
    return printed.getvalue()


def _shell(command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
