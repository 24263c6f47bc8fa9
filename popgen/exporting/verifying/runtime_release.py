"""Says in the error of a failed verification if ONNX Runtime is older than the release that popgen works around."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from popgen._extras import release, require
from popgen.errors import InternalError, PopgenError
from popgen.passes.rewriting import Target

# The release whose missing and faulty kernels the default target works around.
MEASURED_ON = "1.32"


@contextmanager
def naming_an_old_runtime(target: Target) -> Iterator[None]:
    """One verification may run another, so an error can pass here twice. It gets the remark once."""
    installed = require("onnxruntime", "Verifying a graph").__version__ if target.runs_on_onnxruntime else MEASURED_ON
    try:
        yield
    except PopgenError as error:
        is_old = release(installed) < release(MEASURED_ON)
        if is_old and not isinstance(error, InternalError) and vars(error).get("runtime") != installed:
            vars(error)["runtime"] = installed
            error.args = (
                f"{error.args[0]}\nONNX Runtime {installed} is installed, but popgen works around the faults of "
                f"{MEASURED_ON}. An older release has others, so the graph may be right: upgrade ONNX Runtime and "
                "verify again.",
            )
        raise
