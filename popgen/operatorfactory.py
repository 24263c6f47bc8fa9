"""`op` and `aten`, through which a spec names the IR's operators and the built-in lowerings."""

from popgen._registry import AtenName, OperatorFactory

__all__ = ["aten", "op"]

op = OperatorFactory()
aten = AtenName()
