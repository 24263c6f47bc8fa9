"""What a build of the package does beyond copying `popgen/`."""

import compileall
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            # pip byte-compiles any other install. Where Python may not write bytecode itself, compiling our source
            # in each process would take longer than a small export.
            for folder in ("popgen", "generated/python"):
                compileall.compile_dir(Path(self.root, folder), quiet=1)
        else:
            # In a wheel these sit inside the package. An editable install reads them from the checkout.
            folders = ("op_specs", "targets", "templates", "generated", "cpp", "examples/numpy_target")
            files = (path for folder in folders for path in Path(self.root, folder).rglob("*") if path.is_file())
            shipped = (path for path in files if "__pycache__" not in path.parts)
            build_data["force_include"] |= {str(path): f"popgen/{path.relative_to(self.root)}" for path in shipped}
