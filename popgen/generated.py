"""The generated Python code, importable as the package `popgen.generated` wherever its folder lies."""

from popgen._paths import GENERATED

__path__ = [str(GENERATED / "python")]
