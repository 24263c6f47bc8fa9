"""The generated Python code, importable as the package `popgen.generated` wherever its folder lies."""

from typing import Any

from popgen._paths import GENERATED

__path__ = [str(GENERATED / "python")]

op: Any  # The submodule of builder functions, which a type checker cannot find.
