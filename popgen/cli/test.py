"""`popgen test`."""

from __future__ import annotations

import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from popgen import _paths
from popgen.cli.options import Imports, Specs, Target

if TYPE_CHECKING:
    from popgen.maintaining.trying import Bench


def test(
    operators: Annotated[list[str], Argument(help="Such as `foo` or `foo.Tensor`.")],
    specs: Specs = None,
    target: Target = None,
    imports: Imports = None,
) -> None:
    """Regenerate, hold operators against eager PyTorch, and show the smallest sample that fails."""
    from popgen.codegen import driver
    from popgen.codegen.packages import packages
    from popgen.loading.code import import_all

    import_all(imports or ())
    if specs or target:
        packages(specs or (), target)  # A spec file may register its operator, or have errors.
    elif _paths.IS_CHECKOUT:
        driver.generate()

    from popgen.maintaining.trying import Bench  # It imports the generated code.

    passed = [_passes(name, Bench(specs or (), target)) for name in operators]
    raise Exit(0 if all(passed) else 1)


def _passes(name: str, bench: Bench) -> bool:
    from popgen.maintaining.trying import DTYPES, samples_of

    verdicts = []
    for dtype in DTYPES:
        if found := [bench.verdict(sample) for sample in samples_of(name, dtype)]:
            count = Counter(one.kind for one in found)
            print(f"{name} {dtype}: {count['pass']} pass, {count['wrong']} wrong, {count['refused']} refused")
            verdicts += found
    kinds = {one.kind for one in verdicts}
    if worst := next((kind for kind in ("wrong", "refused") if kind in kinds), None):
        sample, _, reason = bench.smallest([one for one in verdicts if one.kind == worst])
        print(f"The smallest {worst} sample:")
        print(textwrap.indent(f"{sample}\n{reason}", "  "))
    elif not verdicts:
        print(f"{name}: found no sample that PyTorch accepts, so nothing was tested")
    return "pass" in kinds and "wrong" not in kinds
