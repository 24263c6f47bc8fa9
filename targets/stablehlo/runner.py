"""Runs a StableHLO file on XLA's CPU back end."""

from __future__ import annotations

import functools
import io
import math
import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy

from popgen import PopgenError
from popgen.targets import Graph, Size, Value

from .limits import checks_of_a_run, depends_on_data

try:
    import jax
    from jax.extend import backend, mlir
    from jax.extend.mlir import ir, passmanager
    from jax.extend.mlir.dialects import stablehlo
    from jax.interpreters.mlir import make_ir_context
except ImportError as error:
    raise PopgenError(
        "Running or verifying StableHLO needs JAX. Install it with `pip install popgen[stablehlo]`."
    ) from error

Arrays = Sequence[numpy.ndarray[Any, Any]]
_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda *terms: sum(terms),
    "mul": lambda *factors: math.prod(factors),
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "equal": operator.eq,
    "less_equal": operator.le,
    "min": min,
    "max": max,
}


def load(path: Path, graph: Graph) -> Callable[[Arrays], Arrays]:
    """XLA compiles fixed sizes only, so each new set of sizes is compiled when it first comes."""
    device = jax.devices("cpu")[0]
    stablehlo.register_stablehlo_passes()
    context = make_ir_context()
    module = ir.Module.parseFile(str(path), context)
    messages = list(dict.fromkeys(checks_of_a_run(graph).values()))
    if messages:
        with context, ir.Location.unknown():
            _return_failure(ir.SymbolTable(module.operation)["main"], len(graph.outputs))

    @functools.lru_cache(maxsize=8)
    def compiled(shapes: tuple[tuple[int, ...], ...]) -> Any:
        _require_assumptions(graph, dict(zip(graph.inputs, shapes, strict=True)))
        with context, ir.Location.unknown():
            return device.client.compile_and_load(_refined(module, shapes), [device], backend.get_compile_options(1, 1))

    def run(arrays: Arrays) -> Arrays:
        with jax.enable_x64(True):
            program = compiled(tuple(array.shape for array in arrays))
            results = [numpy.array(one) for one in program.execute([jax.device_put(one, device) for one in arrays])]
        if messages and (failure := int(results.pop())):
            raise ValueError(messages[failure - 1])
        return results

    return run


def _return_failure(main: Any, count: int) -> None:
    """Makes the number of the check that failed a result, after the graph's `count` outputs."""
    *_, failure, old = main.regions[0].blocks[0].operations
    results = [*list(old.operands)[:count], failure.result]
    ir.Operation.create("func.return", operands=results, ip=ir.InsertionPoint(old))
    old.erase()
    types = [one.type for one in results]
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(main.type.inputs, types))
    del main.attributes["res_attrs"]


def _require_assumptions(graph: Graph, shapes: dict[Value, tuple[int, ...]]) -> None:
    """Refinement reads the assertions last, so an operator that relies on one would fail first, less clearly."""

    @functools.cache
    def found(size: Size | int) -> int:
        if isinstance(size, int):
            return size
        if size.op == "symbol":
            return shapes[size.source][size.axis]
        return int(_FORMULAS[size.op](*map(found, size.operands)))

    for check in (node.attributes for node in graph.nodes if node.op == "check"):
        if not depends_on_data(check["condition"]) and not found(check["condition"]):
            raise ValueError(check["message"])


def _refined(module: Any, shapes: Sequence[tuple[int, ...]]) -> bytes:
    """The module at these sizes of its inputs."""
    copy = module.operation.clone()
    declared = ir.SymbolTable(copy)["main"].type.inputs
    types = [str(ir.RankedTensorType.get(shape, one.element_type)) for shape, one in zip(shapes, declared, strict=True)]
    if types != list(map(str, declared)):
        pipeline = f"builtin.module(stablehlo-refine-arguments{{types='{','.join(types)}'}})"
        passmanager.PassManager.parse(pipeline).run(copy.operation)
    code = io.BytesIO()
    copy.write_bytecode(code)
    return bytes(mlir.refine_polymorphic_shapes(code.getvalue()))
