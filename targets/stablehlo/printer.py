"""Prints operations in MLIR's generic form, which does not change between releases."""

from __future__ import annotations

import contextlib
import itertools
from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from typing import IO, NamedTuple

from popgen.targets import DType, Node, Size

from .elements import ELEMENTS

_ESCAPES = {byte: f"\\{byte:02X}" for byte in range(256) if not 32 <= byte < 127 or chr(byte) in '"\\'}


def tensor_type(dtype: DType, shape: Sequence[Size | int] = ()) -> str:
    sizes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    return f"tensor<{sizes}{ELEMENTS[dtype].mlir}>"


FLAG, SIZE, FAILURE = map(tensor_type, (DType.bool, DType.int64, DType.int32))


def quoted(text: str) -> str:
    return f'"{text.encode(errors="replace").decode("latin-1").translate(_ESCAPES)}"'


class Operand(NamedTuple):
    name: str
    type: str

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"


class Printer:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.known: ChainMap[Hashable, Operand] = ChainMap()  # What the open regions have computed so far.
        self._names = (f"%{number}" for number in itertools.count())
        self._locations: dict[str, str] = {}
        self._location = ""

    def line(self, text: str, end: str = "\n") -> None:
        self.file.write(f"{'  ' * len(self.known.maps)}{text}{end}".encode())

    def fresh(self, types: Sequence[str]) -> list[Operand]:
        return [Operand(next(self._names), one) for one in types]

    def locate(self, node: Node) -> None:
        """What follows comes from the aten call and the line of the model that made `node`."""
        source = node.source
        text = quoted("/".join(filter(None, (source.module, source.operator))))
        if source.file:
            text += f"({quoted(source.file)}:{source.line}:0)"
        self._location = f" loc({self._locations.setdefault(text, f'#loc{len(self._locations)}')})"

    def define_locations(self) -> None:
        self.file.write("".join(f"{alias} = loc({text})\n" for text, alias in self._locations.items()).encode())

    def _ends(self, name: str, operands: Sequence[Operand], results: list[Operand], attributes: str) -> tuple[str, str]:
        """The text before an operation's regions, and that after them."""
        names = f"{', '.join(one.name for one in results)} = " if results else ""
        types = f"({', '.join(one.type for one in operands)}) -> ({', '.join(one.type for one in results)})"
        head = f'{names}"stablehlo.{name}"({", ".join(one.name for one in operands)})'
        return head, f"{f' {{{attributes}}}' if attributes else ''} : {types}{self._location}"

    def operation(
        self, name: str, operands: Sequence[Operand], types: list[str], attributes: str = ""
    ) -> list[Operand]:
        results = self.fresh(types)
        self.line("".join(self._ends(name, operands, results, attributes)))
        return results

    def one(self, name: str, operands: Sequence[Operand], result: str, attributes: str = "") -> Operand:
        return self.operation(name, operands, [result], attributes)[0]

    def compare(self, a: Operand, direction: str, b: Operand) -> Operand:
        attribute = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        return self.one("compare", [a, b], FLAG, attribute)

    def scalar(self, literal: object, dtype: DType) -> Operand:
        if (literal, dtype) not in self.known:
            kind = tensor_type(dtype)
            self.known[literal, dtype] = self.one("constant", [], kind, f"value = dense<{literal}> : {kind}")
        return self.known[literal, dtype]

    @contextlib.contextmanager
    def with_regions(
        self, name: str, operands: Sequence[Operand], types: list[str], attributes: str = ""
    ) -> Iterator[list[Operand]]:
        """Gives the results, and opens the first region."""
        results, location = self.fresh(types), self._location
        head, tail = self._ends(name, operands, results, attributes)
        self.line(f"{head} ({{")
        self.known = self.known.new_child()
        yield results
        self.known, self._location = self.known.parents, location
        self.line(f"}}){tail}")

    def next_region(self) -> None:
        self.known = self.known.parents
        self.line("}, {")
        self.known = self.known.new_child()

    def arguments(self, types: Sequence[str]) -> list[Operand]:
        """Declares those of the open region."""
        arguments = self.fresh(types)
        self.line(f"^bb0({', '.join(map(str, arguments))}):")
        return arguments

    def give(self, results: Sequence[Operand]) -> None:
        self.operation("return", results, [])
