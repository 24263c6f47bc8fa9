"""Adds to a failed verification that ONNX Runtime is older than the release that popgen is tuned for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from popgen._extras import release, require
from popgen.errors import InternalError, PopgenError

# The release whose missing and faulty kernels the default target works around.
MEASURED_ON = "1.32"


@contextmanager
def naming_an_old_runtime() -> Iterator[None]:
    installed = require("onnxruntime", "Verifying a graph").__version__
    try:
        yield
    except PopgenError as error:
        remark = (
            f"\nONNX Runtime {installed} is installed, but popgen works around the faults of {MEASURED_ON}. "
            "An older release has others, so the graph may be right: upgrade ONNX Runtime and verify again."
        )
        is_old = release(installed) < release(MEASURED_ON)
        if is_old and not isinstance(error, InternalError) and remark not in str(error):
            error.args = (f"{error}{remark}",)
        raise
