"""Nested arguments, names and dynamic sizes become the graph's inputs and outputs."""

from dataclasses import dataclass

import pytest
import torch
from torch.export import Dim

import popgen


def sizes(result):
    return [[str(size) for size in value.shape] for value in result.program.graph.inputs]


def pair(x, y):
    return x.sum() + y.sum()


X, Y = torch.ones(2, 3), torch.ones(5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dynamic_shapes": ({0: "n"}, None)}, [["n", "3"], ["5"]]),
        ({"dynamic_shapes": {"y": ["m"], "x": {-1: Dim("k")}}}, [["2", "k"], ["m"]]),
        ({"dynamic_shapes": ([Dim.AUTO, Dim.STATIC], {0: Dim.DYNAMIC})}, [["x_dim_0", "3"], ["y_dim_0"]]),
        ({"dynamic_shapes": ({0: Dim("n")}, {0: 2 * Dim("n") + 1})}, [["n", "3"], ["2*n + 1"]]),
        ({"dynamic_shapes": (None, {0: 2 * Dim("n") + 1})}, [["2", "3"], ["(2*n+1)"]]),
        ({"dynamic_axes": {"a": {0: "n"}, "y": [0], "output": {}}, "input_names": ["a"]}, [["n", "3"], ["y_dim_0"]]),
    ],
)
def test_ways_to_mark_sizes(options, expected):
    assert sizes(popgen.export(pair, (X, Y), verify=True, **options)) == expected


def test_variadic_parameters_take_nested_or_flat_entries():
    def model(*args, **kwargs):
        return pair(args[0], args[1]) + kwargs["z"].sum()

    x, z = {0: "n"}, {0: "m"}
    for shapes in (
        ((x, None), {"z": z}),
        (x, None, z),
        {"args": (x, None), "z": z},
        {"args": [x, None], "kwargs": {"z": z}},
    ):
        result = popgen.export(model, (X, Y), kwargs={"z": Y}, dynamic_shapes=shapes)
        assert (result.input_names, sizes(result)) == (["args_0", "args_1", "z"], [["n", "3"], ["5"], ["m"]])


def test_automatic_size_that_the_model_pins_becomes_fixed():
    result = popgen.export(lambda x: [x] * len(x), X, dynamic_shapes=([Dim.AUTO, Dim.AUTO],))
    assert sizes(result) == [["2", "x_dim_1"]]


def test_integer_can_be_dynamic():
    result = popgen.export(lambda x, n: x[:n] * n, (Y, 2), dynamic_shapes=(None, Dim.DYNAMIC))
    assert result(Y, 3).tolist() == [3, 3, 3]


@dataclass(frozen=True)
class Batch:
    values: torch.Tensor
    scale: float


class Cache:
    def __init__(self, *layers):
        self.layers = list(layers)


def test_structures_are_flattened_and_rebuilt():
    def model(batch, *, cache, extra):
        cache.layers[0] = cache.layers[0] + extra["bias"]
        return {"batch": Batch(batch.values * batch.scale, 1.0), "cache": cache, "nothing": None, "label": "done"}

    kwargs = {"extra": {"bias": Y}, "cache": Cache(Y)}
    result = popgen.export(model, (Batch(X, 2.0),), kwargs=kwargs, dynamic_shapes={"batch": {"values": {0: "n"}}})
    assert result.input_names == ["batch_values", "extra_bias", "cache_layers_0"]
    assert result.output_names == ["batch_values_1", "batch_scale", "cache_layers_0_1"]
    assert kwargs["cache"].layers[0] is Y
    got = result(Batch(torch.ones(4, 3), 2.0), cache=Cache(Y * 2), extra={"bias": Y})
    assert (got["batch"].values.sum(), got["cache"].layers[0][0], got["nothing"], got["label"]) == (24, 3, None, "done")
    with pytest.raises(popgen.PopgenError, match=r"`batch.scale` is fixed in the graph, as 2.0"):
        result(Batch(X, 3.0), **kwargs)
    with pytest.raises(popgen.PopgenError, match=r"differ in structure.*`cache.layers.1`"):
        result(Batch(X, 2.0), cache=Cache(Y, Y), extra={"bias": Y})


def test_one_tensor_given_twice_is_two_inputs():
    assert popgen.export(torch.sub, (Y, Y))(Y * 3, Y).tolist() == [2] * 5


@pytest.mark.parametrize("dtype", [torch.complex64, torch.bfloat16, torch.bool])
def test_dtypes_cross_the_boundary(dtype):
    x = torch.arange(3.0).to(dtype)
    assert popgen.export(lambda x: x.flip(0), x)(x).equal(x.flip(0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dynamic_shapes": ({0: "n"}, {0: "n"})}, "`n` is 2 by axis 0 of `x`, but 5 by axis 0 of `y`"),
        ({"dynamic_shapes": ({2: "n"}, None)}, "has no axis 2"),
        ({"dynamic_shapes": ({0: "n"},)}, "has 1 entries, but needs 2, for `x`, `y`"),
        ({"dynamic_shapes": {"xx": {0: "n"}}}, "names `xx`.*Did you mean `x`"),
        ({"dynamic_shapes": "n"}, "must be a tuple or a dict"),
        ({"dynamic_shapes": ({0: 1.5}, None)}, "must be a name"),
        ({"dynamic_shapes": ("n", None)}, "does not describe"),
        ({"dynamic_shapes": ({0: Dim("n", min=3)}, None)}, "declared as at least 3"),
        ({"dynamic_shapes": ({0: Dim("n")}, {0: 2 * Dim("n")})}, r"is 5, which is not 2\*n"),
        ({"dynamic_shapes": (None, None), "dynamic_axes": {"x": [0]}}, "not both"),
        ({"dynamic_axes": {"z": [0]}}, "names `z`, but the inputs and outputs are `x`, `y`, `output`"),
        ({"input_names": ["a", "b", "c"]}, "only 2 inputs"),
        ({"input_names": "ab"}, "must be a list"),
        ({"input_names": ["a", "a"]}, "already names"),
        ({"output_names": ["x"]}, "already names"),
        ({"output_names": ["a", "b"]}, "only 1 outputs"),
        ({"kwargs": {"z": Y}}, "do not fit"),
    ],
)
def test_bad_description_gets_one_clear_error(options, message):
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(pair, (X, Y), **options)


@pytest.mark.parametrize("scale", [1, 2])
def test_run_whose_axes_contradict_their_names_is_refused(scale):
    n = torch.export.Dim("n")
    example = torch.ones(3), torch.ones(3 * scale)
    shapes = {0: n}, {0: scale * n if scale > 1 else n}
    result = popgen.export(lambda a, b: a.sum() * len(b), example, dynamic_shapes=shapes)
    assert result(torch.ones(2), torch.ones(2 * scale)) == 4 * scale
    with pytest.raises(popgen.PopgenError, match=f"Axis 0 of `b` has 5 elements, but .* is {2 * scale}"):
        result(torch.ones(2), torch.ones(5))
