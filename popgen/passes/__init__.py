"""The passes that take a traced program to one that can be written."""

from __future__ import annotations

from collections.abc import Collection

from popgen._deferred import defer_modules
from popgen.errors import PopgenError
from popgen.ir.graph import Program
from popgen.passes import weights
from popgen.passes.compute_sizes import compute_sizes, fix_size_operands
from popgen.passes.dead import remove_dead
from popgen.passes.nesting import DEEPEST, DEEPEST_TRACED, height, require_depth
from popgen.passes.rewrite import rewrite
from popgen.passes.rewriting import Conversion, built_in

defer_modules(globals())  # Most exports have no branch and no loop.
from popgen.passes import collect, flow, idle_sides, invariants, runnable_flow, sources, written_rows  # noqa: E402

__all__ = ["PATTERNS", "prepare"]

# The rewrites that can be turned off: groups of rules, and then passes.
PATTERNS = (
    *("no_ops", "casts", "reshapes", "transposes", "slices", "inverse_roots", "rms_norm", "gelu"),
    *("constants", "sharing", "fold_batch_norms", "fold_transposes", "constant_shapes"),
)


def prepare(program: Program, opset: int = 20, check_assumptions: bool = True, skip: Collection[str] = ()) -> None:
    """Rewrite `program` in place, once, for the default target at `opset`, without the patterns in `skip`."""
    target = built_in()
    if unknown := sorted(set(skip) - set(known := dict.fromkeys([*PATTERNS, *target.groups]))):
        raise PopgenError(f"there is no optional pattern `{unknown[0]}`; there are {', '.join(known)}")
    Conversion(program, target, opset, target.options, skip, check_assumptions=check_assumptions).run()


def _apply(program: Program, conversion: Conversion, stage: str) -> None:
    uses, skip = remove_dead(program, conversion.check_assumptions), conversion.skip
    conversion.apply(stage, share="sharing" not in skip, uses=uses, fold="constants" not in skip)


def simplify(program: Program, conversion: Conversion) -> None:
    """The step that comes first for every target."""
    if height(program.graph):
        require_depth(program, DEEPEST_TRACED)
        remove_dead(program, conversion.check_assumptions)
        flow.simplify_flow(program)
        if conversion.target.writes_onnx:
            written_rows.collect_written_rows(program)
            flow.simplify_flow(program)
        collect.collect_results(program, conversion.target.writes_onnx)
    _apply(program, conversion, "simplify")
    if height(program.graph):
        flow.simplify_flow(program)
    uses = remove_dead(program)
    if "fold_batch_norms" not in conversion.skip:
        weights.fold_batch_norms(program, uses)


def legalise(program: Program, conversion: Conversion) -> None:
    conversion.apply("legalise")


def tidy(program: Program, conversion: Conversion) -> None:
    """Simplify a legal program, and keep it legal."""
    _apply(program, conversion, "tidy")
    if height(program.graph):
        invariants.hoist_invariants(program)


def drop_identities(program: Program, conversion: Conversion) -> None:
    _bypass_identities(program)
    sources.read_symbols_early(program)
    remove_dead(program, conversion.check_assumptions)


def onnx_sizes(program: Program, conversion: Conversion) -> None:
    """The last step for ONNX, whose graphs compute their sizes as tensors."""
    has_flow = height(program.graph) > 0
    if "constant_shapes" not in conversion.skip:
        fix_size_operands(program)
    _bypass_identities(program)
    uses = remove_dead(program, conversion.check_assumptions)
    if "fold_transposes" not in conversion.skip:
        weights.fold_transposes(program, uses)
    if has_flow:
        require_depth(program, DEEPEST)
        runnable_flow.make_flow_runnable(program)
    on = {name for name, value in conversion.options.items() if value}
    compute_sizes(
        program,
        at_outputs="check_at_outputs" in on,
        gathers="gather_sizes" in on,
        spares_large="spare_large_outputs" in on,
    )
    if has_flow:
        idle_sides.protect_idle_sides(program)
    remove_dead(program)


def _bypass_identities(program: Program) -> None:
    if any(node.op == "identity" for node in program.graph.walk()):
        rewrite(program, lambda ir, node: node.inputs[0] if node.op == "identity" else None)
