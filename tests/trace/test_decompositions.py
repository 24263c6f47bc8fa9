"""Operators without a spec go through PyTorch's decomposition, or are listed in one error."""

import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees, rows

LIBRARY = torch.library.Library("tracer_tests", "DEF")


def defined(name, kernel, key):
    LIBRARY.define(f"{name}(Tensor x) -> Tensor")
    LIBRARY.impl(name, kernel, key)
    return getattr(torch.ops.tracer_tests, name)


first = defined("first", lambda x: x.sum(1), "CPU")
second = defined("second", torch.neg, "CPU")
composite = defined("composite", lambda x: x * 2 if x.shape[0] > 2 else x + 1, "CompositeImplicitAutograd")
needs_first = defined("needs_first", lambda x: first(x) + 1, "CompositeImplicitAutograd")
pinning = defined("pinning", lambda x: torch.stack(list(x)), "CompositeImplicitAutograd")
endless = defined("endless", lambda x: endless(x), "CompositeImplicitAutograd")
broken = defined("broken", lambda x: x.no_such_method(), "CompositeImplicitAutograd")


def test_all_unsupported_operators_are_listed_with_their_lines():
    def model(x):
        y = first(x)
        z = second(y[:, None] + x)
        return first(z), needs_first(z)

    with pytest.raises(popgen.PopgenError) as caught:
        popgen.export(model, rows(2), dynamic_shapes=ROWS)
    for text in ("3 operators", "first.default (2 calls)", "y = first(x)", "z = second(", "needs tracer_tests::first"):
        assert text in str(caught.value)


def test_guard_inside_a_decomposition_is_checked():
    result = agrees(lambda x: composite(x), *rows(4, 5), dynamic_shapes=ROWS)
    assert [one.origin.operator for one in result.assumptions] == ["tracer_tests::composite.default"]
    with pytest.raises(popgen.PopgenError):
        result(torch.ones(2, 3))


@pytest.mark.parametrize(
    ("operator", "message"), [(pinning, "decomposition of .*pinning.* pins"), (endless, "endless"), (broken, "no_such")]
)
def test_failing_decomposition_is_our_error(operator, message):
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(lambda x: operator(x), rows(2), dynamic_shapes=ROWS)


def test_error_in_the_model_shows_its_line_and_keeps_its_cause():
    def model(x):
        raise KeyError("lost")

    with pytest.raises(popgen.PopgenError, match=r"test_decompositions.py:\d+ in .*model: .*KeyError") as caught:
        popgen.export(model, rows(2))
    assert isinstance(caught.value.__cause__, KeyError)


def test_foreach_operators_go_through_their_lists_in_order():
    def model(x):
        a, b = x + 1, x * 2
        torch._foreach_add_([a, a[:1], b], 3)
        torch._foreach_mul_([a, b], [b, a])
        return a, *torch._foreach_lerp([a, b], [b, x], 0.25), *torch._foreach_norm([a, b]), *torch._foreach_neg([b])

    agrees(model, *rows(4, 1, 6), dynamic_shapes=ROWS)
