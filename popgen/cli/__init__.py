"""The command line. Each command is the function of its own name in the module of that name."""

from __future__ import annotations

import importlib
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path

import click

from popgen._garbage import collect_rarely
from popgen._version import __version__
from popgen.errors import InternalError, PopgenError, SpecError, reporting_crashes

__all__ = ["main"]

# A command imports what is heavy inside its function, so that `--help` is quick.
COMMANDS = ("export", "generate", "build", "coverage", "new", "test", "explain", "show")

# The status of a crash: `EX_SOFTWARE` in sysexits.h.
_CRASHED = 70

app = click.Group(
    commands=[getattr(importlib.import_module(f"{__name__}.{name}"), name) for name in COMMANDS],
    help="Export PyTorch models to ONNX, through code generated from specs.",
    context_settings={"max_content_width": 120},
)
click.version_option(__version__, message="%(prog)s %(version)s")(app)


class _Terminated(BaseException):
    """Unwinding removes a file that is half written. A `SystemExit` would be taken for one of the user's code."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated(number)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. An error is one message on stderr, and status 1. A crash also shows its traceback."""
    if arguments is None:
        collect_rarely()
    earlier = {number: signal.signal(number, _terminate) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with warnings.catch_warnings(), reporting_crashes():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="popgen")
    except InternalError as error:
        traceback.print_exception(error.__cause__ or error)
        print(f"\ninternal error in popgen {__version__}: {error}", file=sys.stderr)
        raise SystemExit(_CRASHED) from None
    except (PopgenError, OSError) as error:
        print(_message(error), file=sys.stderr)
        raise SystemExit(1) from None
    except _Terminated as terminated:
        raise SystemExit(128 + terminated.args[0]) from None
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"error: {error.filename}: {error.strerror}"
    # Editors parse a diagnostic only if its line starts with the place.
    return str(error) if isinstance(error, SpecError) else f"error: {error}"


def _show_warning(
    message: object, category: object, filename: str, lineno: int, file: object = None, line: object = None
) -> None:
    place = "" if Path(filename).is_relative_to(Path(__file__).parents[1]) else f"{filename}:{lineno}: "
    print(f"{place}warning: {message}", file=sys.stderr)
