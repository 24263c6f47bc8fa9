"""The generated Python code, importable as the package `popgen.generated` wherever its folder lies."""

from typing import Any

from popgen._paths import GENERATED

__path__ = [str(GENERATED / "python")]

# The submodules that a type checker cannot find.
op: Any
prelude: Any
