"""The operators of graphs built by hand. Each operator of `op_specs/ir/` is here too, under its own name."""

from popgen.surface.ops import *  # noqa: F403
from popgen.surface.ops import __all__ as __all__
from popgen.surface.ops import __dir__ as __dir__
from popgen.surface.ops import __getattr__ as __getattr__
