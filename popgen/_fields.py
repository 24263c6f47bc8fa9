"""Plain records for the path of an export.

`dataclass` and `NamedTuple` compile code for each class, and those of the exporter took a tenth of a small export.
"""

from __future__ import annotations

from typing import Any, ClassVar, Self, dataclass_transform


@dataclass_transform(eq_default=False)
class Fields:
    """Takes the attributes that its class annotates, in their order. Only mypy checks the constructor's arguments.

    Instances compare by identity, and all of them share a default.
    """

    _names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._names += tuple(cls.__annotations__)

    def __init__(self, *values: Any, **named: Any) -> None:
        named.update(zip(self._names, values, strict=False))
        self.__dict__ = named
        self.__post_init__()

    def __post_init__(self) -> None:
        pass

    def replace(self, **changes: Any) -> Self:
        if unknown := changes.keys() - self._names:
            raise TypeError(f"{type(self).__name__} has no field `{min(unknown)}`")
        return type(self)(**{name: getattr(self, name) for name in self._names} | changes)
