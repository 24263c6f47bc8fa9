"""Applies the rules that `@rewrite` declares, until a program is legal for its target."""

from popgen.passes.rewriting.conversion import Conversion
from popgen.passes.rewriting.target import Target, built_in

__all__ = ["Conversion", "Target", "built_in"]
