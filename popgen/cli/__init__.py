"""The command line. Each command is the function of its own name in the module of that name."""

from __future__ import annotations

import importlib
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import typer

from popgen.errors import PopgenError, SpecError

__all__ = ["main"]

# A command imports what is heavy inside its function, so that `--help` is quick.
COMMANDS = ("export", "generate", "build", "coverage", "new", "test", "explain", "show")

app = typer.Typer(
    help="Export PyTorch models to ONNX, through code generated from specs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for _name in COMMANDS:
    app.command(_name)(getattr(importlib.import_module(f"{__name__}.{_name}"), _name))


class _Terminated(BaseException):
    """Unwinding removes a file that is half written. A `SystemExit` would be taken for one of the user's code."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. An error is one message on stderr, and status 1."""
    earlier = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="popgen")
    except (PopgenError, OSError) as error:
        print(_message(error), file=sys.stderr)
        raise SystemExit(1) from None
    except _Terminated:
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"error: {error.filename}: {error.strerror}"
    # Editors parse a diagnostic only if its line starts with the place.
    is_diagnostic = isinstance(error, SpecError) and ": error: " in str(error)
    return str(error) if is_diagnostic else f"error: {error}"


def _show_warning(
    message: object, category: object, filename: str, lineno: int, file: object = None, line: object = None
) -> None:
    place = "" if Path(filename).is_relative_to(Path(__file__).parents[1]) else f"{filename}:{lineno}: "
    print(f"{place}warning: {message}", file=sys.stderr)
