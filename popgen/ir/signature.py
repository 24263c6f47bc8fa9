"""The signature of an IR operator, as its YAML entry states it."""

from typing import Any, NamedTuple

# The nodes that the builder makes itself. They have no YAML entry, and so no signature.
BUILDER_OPERATORS = ("loop", "if", "check", "size_tensor")


class Operand(NamedTuple):
    """`kind` is "tensor", or the type of an operand that must be constant. `default` is None if there is none.

    A tensor `is_data` if its dtype is the variable `T`, or follows from it.
    """

    name: str
    kind: str
    optional: bool = False
    variadic: bool = False
    default: Any = None
    is_data: bool = False


class Signature(NamedTuple):
    """`onnx` is empty for an operator of ours. `inputs` are in ONNX's order."""

    name: str
    onnx: str
    domain: str
    versions: tuple[int, ...]
    inputs: tuple[Operand, ...]
    attributes: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    random: bool
