"""What the driver of rewrites says of a rule that is wrong, and of a node that must not stay."""

from popgen._registry import Helper, exported
from popgen.api import DType, Tensor
from popgen.helpers import identical

node_dtype = Helper("node_dtype")
node_inputs, node_outputs = Helper("node_inputs"), Helper("node_outputs")
takes_data, gives_data, opset = Helper("takes_data"), Helper("gives_data"), Helper("opset")


def types(values: list[Tensor]) -> str:
    return " and ".join([f"{value.dtype}{value.shape}" for value in values]) if values else "nothing"


@exported
def wrong_outputs(rule: str, values: list[Tensor], operator: str, outputs: list[Tensor]) -> str:
    return f"the rule `{rule}` gives {types(values)}, but `{operator}` gives {types(outputs)}."


@exported
def wrong_copy(inputs: list[Tensor | None], dtypes: list[DType]) -> str:
    """What is wrong with a copy of the node, whose outputs keep their sizes. It may have been given their `dtypes`."""
    own, outputs = node_dtype(), node_outputs()
    data = [dtypes[i] for i in range(min(len(dtypes), len(outputs))) if outputs[i].dtype == own and gives_data(i)]
    for i, (new, old) in enumerate(zip(inputs, node_inputs(), strict=True)):
        if new is not None and old is not None:
            if not identical(new.shape, old.shape):
                advice = "For other sizes, call the operator. For equal ones, state them with `with_shape`."
                return f"on {new.shape}, in place of {old.shape}. {advice}"
            if old.dtype == own and takes_data(i):
                data.append(new.dtype)
    names = [f"{dtype}" for i, dtype in enumerate(data) if data.index(dtype) == i]
    return f"with {' and '.join(names)}, where it needs one dtype." if len(names) > 1 else ""


@exported
def why_illegal(who: str, operator: str, dtype: DType | None, opsets: list[int], rules: list[str]) -> str:
    """`opsets` are those at which the node would be legal, and `rules` those that are running."""
    if opsets:
        distances = [abs(other - opset()) for other in opsets]
        nearest = opsets[distances.index(min(distances))]
        return f"{who} cannot run `{operator}` at opset {opset()}. Export with opset_version={nearest}."
    chain = " -> ".join([f"`{rule}`" for rule in rules])
    source = f" It comes from the {'rules' if len(rules) > 1 else 'rule'} {chain}." if rules else ""
    return f"{who} has no `{operator}`{'' if dtype is None else f' in {dtype}'}, and no rule rewrites it.{source}"
