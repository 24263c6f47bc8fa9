"""`popgen test`."""

from __future__ import annotations

import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from popgen import _paths
from popgen.cli import options

if TYPE_CHECKING:
    from popgen.maintaining.trying import Bench


@click.command
@click.argument("operators", nargs=-1, required=True)
@options.specs
@options.target
@options.imports
def test(operators: tuple[str, ...], specs: tuple[Path, ...], target: str | None, imports: tuple[str, ...]) -> None:
    """Regenerate, hold operators against eager PyTorch, and show the smallest sample that fails.

    It also lists the branches of each spec that no sample reached.
    OPERATORS are such as `foo` or `foo.Tensor`.
    """
    from popgen.codegen import driver, packages
    from popgen.codegen.inputs import shipped_targets
    from popgen.loading.code import import_all

    import_all(imports)
    if _paths.IS_CHECKOUT and (target in shipped_targets() if target else not specs):
        driver.generate()

    from popgen.exporting import rules  # These import the generated code.
    from popgen.exporting.running.sessions import require_runner
    from popgen.maintaining.trying import Bench

    with packages.each_once():
        require_runner(rules.load(specs, target).back_half)  # A spec file may register its operator, or have errors.
        passed = [_passes(name, Bench(specs, target)) for name in operators]
    raise SystemExit(0 if all(passed) else 1)


def _passes(name: str, bench: Bench) -> bool:
    from popgen.maintaining.branches import Branches
    from popgen.maintaining.trying import DTYPES, samples_of

    verdicts, branches = [], Branches(name, bench)
    for dtype in DTYPES:
        if found := [bench.verdict(sample) for sample in samples_of(name, dtype, branches.hints)]:
            count = Counter(one.kind for one in found)
            crashed = f", {count['crashed']} crashed" if count["crashed"] else ""
            print(f"{name} {dtype}: {count['pass']} pass, {count['wrong']} wrong, {count['refused']} refused{crashed}")
            verdicts += found
    kinds = {one.kind for one in verdicts}
    if worst := next((kind for kind in ("crashed", "wrong", "refused") if kind in kinds), None):
        sample, _, reason = bench.smallest([one for one in verdicts if one.kind == worst])
        print(f"The smallest {worst} sample:")
        print(textwrap.indent(f"{sample}\n{reason}", "  "))
    elif not verdicts:
        print(f"{name}: found no sample that PyTorch accepts, so nothing was tested")
    if missed := branches.missed([one.sample for one in verdicts]):
        print("No sample reached these branches of the spec:")
        print(textwrap.indent("\n".join(missed), "  "))
    return "pass" in kinds and not kinds & {"wrong", "crashed"}
