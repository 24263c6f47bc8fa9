"""Where the specs, the templates and the generated code lie, in a checkout or in a wheel."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
IS_CHECKOUT = not (_PACKAGE / "op_specs").is_dir()
ROOT = _PACKAGE.parent if IS_CHECKOUT else _PACKAGE
STUBS = _PACKAGE / "operatorfactory.pyi"
SPECS = ROOT / "op_specs"
TARGETS = ROOT / "targets"
TEMPLATES = ROOT / "templates"
STARTING_TARGET = ROOT / "examples" / "numpy_target"
CPP = ROOT / "cpp"
# The override lets a maintainer try changed specs and leave the committed output alone.
GENERATED = Path(os.environ.get("POPGEN_GENERATED") or ROOT / "generated")


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("POPGEN_CACHE") or Path(base, "popgen")).absolute()
