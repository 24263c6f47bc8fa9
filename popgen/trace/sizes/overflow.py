"""Python's integers have no limit, while those of a graph have 64 bits and wrap around."""

from __future__ import annotations

from typing import Any

from popgen.trace.errors import Fix
from popgen.trace.sizes.symbols import Integer

LIMIT = 2**63
# A product whose example is below this is taken for a count of elements, which cannot overflow, and gets no check.
LARGE = 2**31


def refusal(node: Any) -> Exception:
    error: Exception = node.tracer.refuse(
        "this integer does not fit into the 64 bits that a graph has.",
        "Compute it with floats, or reduce each step with `%`.",
        Fix.VALUE,
    )
    return error


def require_fit(real: Any) -> None:
    """Refuse a float whose example is too large for an integer, and check it in each run."""
    if real.example is not None and abs(real.example) >= LIMIT:
        raise refusal(real)
    fits = real.abs().lt(real.wrap_float(float(LIMIT)))
    if fits.tracer.guards.known(fits) is not True:
        fits.tracer.backend.check(fits.size, "an integer fits into 64 bits", fits.tracer.origin("assumption"))
        fits.tracer.guards.learn(fits)


def _reach(node: Integer) -> int:
    size = node.size
    return abs(size) if type(size) is int else int(max(abs(size.low), abs(size.high)))


def _magnitude(node: Integer) -> int:
    """A signed number from a tensor may be anything. It counts for so much that a product of two gets a check."""
    if node.example is None:
        return 1 if node.size.low >= 0 else 2**16
    return int(abs(node.example))


def guard(operation: str, a: Integer, b: Integer) -> None:
    """Call this before an operation of the model's on integers."""
    if a.tracer.active:
        return
    if operation in ("add", "sub") and a.example is not None and b.example is not None:
        if not -LIMIT <= a.example + (b.example if operation == "add" else -b.example) < LIMIT:
            raise refusal(a)
    elif operation == "mul":
        if _magnitude(a) * _magnitude(b) >= LARGE and _reach(a) * _reach(b) >= LIMIT:
            require_fit(a.sym_float().rounded_mul(b.sym_float()))
    elif operation == "lshift":
        guard("pow", b.wrap_int(2), b)
        if b.is_constant():
            guard("mul", a, b.wrap_int(2**b.constant))
        elif a.constant != 1:
            require_fit(a.sym_float().rounded_mul(b.wrap_float(2.0).float_pow(b.sym_float())))
    elif operation == "pow":
        if b.is_constant() and b.constant <= 2 and _magnitude(a) ** 2 < LARGE:
            return
        if _magnitude(a) ** min(_magnitude(b), 64) >= LIMIT:
            raise refusal(a)
        if _reach(a) ** min(_reach(b), 64) >= LIMIT:
            require_fit(a.sym_float().float_pow(b.sym_float()))
