"""Writes what an author starts from: a spec for a schema, or a target."""

from __future__ import annotations

import json
import keyword
import os
from pathlib import Path

from popgen import _files
from popgen._paths import STARTING_TARGET
from popgen.codegen.inputs import shipped_targets
from popgen.codegen.types import parse_type
from popgen.errors import PopgenError
from popgen.maintaining.names import overloads_named
from popgen.pytorch.schemas import Schema

_IMPORTS = "from popgen.api import spec\nfrom popgen.helpers import refuse\nfrom popgen.operatorfactory import op\n"
_REWRITES = '''"""Rewrites of this target. Each is tried before popgen's own for the same operator."""

from popgen.api import rewrite
from popgen.operatorfactory import op


@rewrite(op.softplus, widen=True)
def softplus(x):
    return op.max(x, 0) + op.log1p(op.exp(-abs(x)))
'''


def _rule(schema: Schema) -> str:
    name = schema.name.removeprefix("aten::")
    taken = {argument.name for argument in schema.arguments}
    names = ["x" if one.name == "self" and "x" not in taken else one.name for one in schema.arguments]
    names = [f"{one}_" if keyword.iskeyword(one) or one == "op" else one for one in names]
    kinds = [f"    # {one}: {parse_type(given.kind or '')}" for one, given in zip(names, schema.arguments, strict=True)]
    function = name.rpartition("::")[2].replace(".", "_").lower().strip("_")
    # With its schema, the file can be generated where the operator's library is not loaded.
    declared = f", schema={json.dumps(schema.text[schema.text.index('(') :])}" if "::" in name else ""
    head = [f"# {schema.text}", f'@spec("{name}"{declared})', f"def {function}({', '.join(names)}):"]
    return "\n".join([*head, *kinds, '    refuse("its spec is not written yet")', ""])


def starting_spec(name: str) -> str:
    """It passes the checker, and refuses each call until its body is written."""
    found = overloads_named(name)
    possible = [
        one for one in found if all(x.kind for x in one.arguments) and set(one.returns) <= {"tensor", "tensor[]"}
    ]
    if not possible:
        raise PopgenError(f"the spec language has no types for {found[0].text}")
    return "\n\n".join([_IMPORTS, *map(_rule, possible)])


def start_target(folder: Path) -> list[str]:
    """Make a target that writes NumPy programs, and runs them. Returns the names of its files."""
    _files.check_path(folder)
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise PopgenError(f"{folder} exists already; choose another name")
    if str(folder) in shipped_targets():
        raise PopgenError(f"popgen comes with a target `{folder}`; choose another name")
    given = (path for path in STARTING_TARGET.iterdir() if path.is_file())
    files = {"rules.py": _REWRITES} | {path.name: path.read_text(encoding="utf-8") for path in given}
    _files.replace(_files.text_makers({folder / name: text for name, text in files.items()}))
    return sorted(files)
