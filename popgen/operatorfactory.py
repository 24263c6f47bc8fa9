"""`op`, through which a spec names the IR's operators."""

from popgen._registry import OperatorFactory

__all__ = ["op"]

op = OperatorFactory()
