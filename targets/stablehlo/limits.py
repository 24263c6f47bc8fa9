"""Refuses the graphs that StableHLO cannot say."""

from __future__ import annotations

from popgen.targets import DType, Graph, Size

_SIZES = (
    "a size here is known only once the graph runs, but in StableHLO all sizes follow from those of the inputs. Keep "
    "the size and mask the elements, as `torch.where(mask, x, 0)` does."
)
_CHECK = (
    "StableHLO cannot stop a run that fails this check, and results that are all bools cannot show the failure. Return "
    "a number too, or export with `check_assumptions=False`."
)
_FIX = "\nSee docs/tasks/stablehlo.md#what-is-refused"


def depends_on_data(size: Size | int) -> bool:
    """Whether it needs more than the sizes of the main graph's inputs, which alone have names."""
    return isinstance(size, Size) and any(
        one.axis is None or not (one.source and one.source.name) for one in size.symbols()
    )


def check(graph: Graph) -> None:
    main, fine = set(graph.nodes), set()
    is_blind = all(value.dtype == DType.bool or 0 in value.shape for value in graph.outputs)
    for node in graph.walk():
        sizes = {size for value in node.outputs for size in value.shape} - fine
        if any(map(depends_on_data, sizes)):
            raise node.refusal(_SIZES + _FIX)
        fine |= sizes
        if node.op == "check" and is_blind and (node not in main or depends_on_data(node.attributes["condition"])):
            raise node.refusal(_CHECK + _FIX)
