"""`popgen test`."""

from __future__ import annotations

import textwrap
from typing import Annotated

from typer import Argument, Exit

from popgen import _paths
from popgen.cli.options import Specs


def test(operators: Annotated[list[str], Argument(help="Such as `foo` or `foo.Tensor`.")], specs: Specs = None) -> None:
    """Regenerate, hold operators against eager PyTorch, and show the smallest sample that fails."""
    from popgen.codegen import driver
    from popgen.codegen.analysis import analyse

    if specs:
        analyse(specs)  # A spec file may register its operator.
    elif _paths.IS_CHECKOUT:
        driver.generate()

    from popgen.maintaining import trying  # It imports the generated code.

    failed = False
    for name in operators:
        trials = {dtype: trying.trial(name, dtype, specs or ()) for dtype in trying.DTYPES}
        for dtype, one in trials.items():
            if one.passed or one.refused or one.wrong:
                print(f"{name} {dtype}: {one.passed} pass, {len(one.wrong)} wrong, {len(one.refused)} refused")
        wrong = [failure for one in trials.values() for failure in one.wrong[:1]]
        refused = [failure for one in trials.values() for failure in one.refused[:1]]
        if wrong or refused:
            sample, reason = min(wrong or refused, key=lambda one: sum(x.numel() for x in one[0].tensors))
            print(f"The smallest {'wrong' if wrong else 'refused'} sample:")
            print(textwrap.indent(f"{sample}\n{reason}", "  "))
        elif not any(one.passed for one in trials.values()):
            print(f"{name}: found no sample that PyTorch accepts, so nothing was tested")
        failed = failed or bool(wrong) or not any(one.passed for one in trials.values())
    raise Exit(int(failed))
