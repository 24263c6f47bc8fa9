"""What a rewrite does with its node, and what the driver demands of the result."""

from popgen._registry import Helper, primitive
from popgen.api import DType, Size, Tensor, require
from popgen.helpers import has_elements, identical
from popgen.operatorfactory import op

from .dtypes import COMPLEX, FLOAT

category, data_of, real_part = Helper("category"), Helper("data_of"), Helper("real_part")
whole_part, node_dtype, node_inputs = Helper("whole_part"), Helper("node_dtype"), Helper("node_inputs")
node_outputs, takes_data, gives_data = Helper("node_outputs"), Helper("takes_data"), Helper("gives_data")
node_operator, check_copy, append_copy = Helper("node_operator"), Helper("check_copy"), Helper("append_copy")
emit_copy, is_fixed, example_of = Helper("emit_copy"), Helper("is_fixed"), Helper("example_of")


def require_copy(inputs: list[Tensor | None], dtypes: list[DType]) -> None:
    """`dtypes` are those of the outputs of a copy of the node, where the rule gives them."""
    count = len(node_inputs())
    require(len(inputs) == count, f"this `{node_operator()}` has {count} inputs, not {len(inputs)}")
    check_copy(inputs, dtypes)


@primitive
def kept(inputs: list[Tensor | None] | None) -> Tensor:
    count = len(node_outputs())
    require(count == 1, f"`kept` needs a node of one output, but `{node_operator()}` has {count}")
    if inputs is None:
        return append_copy(node_inputs())
    require_copy(inputs, [])
    return append_copy(inputs)


@primitive
def rebuilt(inputs: list[Tensor | None], dtypes: list[DType]) -> list[Tensor]:
    require(len(dtypes) > 0, "`rebuilt` needs the dtypes of the outputs")
    require_copy(inputs, dtypes)
    return emit_copy(inputs, dtypes, [output.shape for output in node_outputs()])


@primitive
def computed_in(dtype: DType) -> list[Tensor]:
    own, inputs, outputs = node_dtype(), node_inputs(), node_outputs()
    for place, x in enumerate(node_inputs()):
        if x is not None and x.dtype == own and (category(own) == FLOAT or takes_data(place)):
            inputs[place] = op.cast(x, dtype)
    results = rebuilt(inputs, [dtype if gives_data(place) else y.dtype for place, y in enumerate(outputs)])
    return [op.cast(result, y.dtype) for result, y in zip(results, outputs, strict=True)]


@primitive
def numbers(value: Tensor) -> list[float]:
    if not has_elements(value) or category(value.dtype) == COMPLEX:
        return []
    if value.dtype != DType.uint64:
        return [real_part(number) for number in data_of(value)]
    # It is held as the int64 of the same bits, so its halves are read apart.
    return [whole_part(x) // 2**32 % 2**32 * 2.0**32 + whole_part(x) % 2**32 for x in data_of(value)]


@primitive
def listed(value: Tensor | None) -> list[Tensor] | None:
    return None if value is None else [value]


def may_equal(a: Size, b: Size, is_trusted: bool, by_example: bool) -> bool:
    if is_trusted and not (is_fixed(a) and is_fixed(b)):
        return True
    gap = a - b
    known_gap = example_of(gap) if by_example or is_fixed(gap) else None
    return known_gap is None or known_gap == 0


@primitive
def can_replace(values: list[Tensor], outputs: list[Tensor], is_trusted: bool, by_example: bool) -> bool:
    """The dynamic sizes of a trusted rule are not compared. The example does not count where it may not reach."""
    if len(values) != len(outputs):
        return False
    for new, old in zip(values, outputs, strict=True):
        if new.dtype != old.dtype or new.rank != old.rank:
            return False
        if not identical(new.shape, old.shape) and not all(
            may_equal(a, b, is_trusted, by_example) for a, b in zip(new.shape, old.shape, strict=True)
        ):
            return False
    return True
