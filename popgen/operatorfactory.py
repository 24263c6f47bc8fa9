"""`op`, through which a spec names the IR's operators."""

from popgen.codegen.registry import OperatorFactory

__all__ = ["op"]

op = OperatorFactory()
