"""Ways of writing a model that libraries use, and that must cost neither a refusal nor a needless assumption."""

from dataclasses import dataclass, field

import pytest
import torch

import popgen
from tests.trace.checking import ROWS, agrees, operators, rows


def spread(x):
    count, first = x.shape[0], x[0][None]
    if count != first.shape[0]:
        first = first.expand(count, -1)
    return torch.cat([x, first], 1)


@pytest.mark.parametrize("counts", [(4, 1, 7), (1, 4)])
def test_an_expand_that_is_skipped_when_idle_needs_no_assumption(counts):
    assert not agrees(spread, *rows(*counts), dynamic_shapes=ROWS).assumptions


def test_an_expand_that_would_change_another_size_is_a_branch():
    def model(x):
        count, first = x.shape[0], x[0][None, :1]
        if count != first.shape[0]:
            first = first.expand(count, 3)
        return first

    assert len(agrees(model, *rows(4, 1, 7), dynamic_shapes=ROWS).control_flow) == 1


LOOPS = {
    "the last rows": lambda x: sum(x[at] * at for at in range(x.shape[0] - 2, x.shape[0])),
    "backwards": lambda x: torch.stack([x[at] for at in range(x.shape[0] - 1, x.shape[0] - 3, -1)]),
    "one whole chunk": lambda x: torch.cat([x[at:] * 2 for at in range(0, x.shape[0], x.shape[0])]),
}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_a_loop_with_dynamic_bounds_and_a_fixed_count_is_unrolled(loop):
    agrees(loop, *rows(4, 2, 7), dynamic_shapes=ROWS)


def test_a_branch_on_a_tensor_made_of_sizes_can_be_assumed():
    def model(x):
        return x * 2 if torch.arange(len(x)).max() > 5 else x + 1

    assert not agrees(model, *rows(4, 1, 7), dynamic_shapes=ROWS).assumptions
    result = agrees(model, *rows(4, 1, 6), dynamic_shapes=ROWS, control_flow="assume")
    with pytest.raises(popgen.PopgenError):
        result(*rows(7))


def test_a_branch_on_data_mixed_with_sizes_is_never_assumed():
    def model(x):
        return x if (x.sum() + len(x)) > 5 else -x

    assert not agrees(model, torch.ones(1, 3), torch.ones(2, 3), dynamic_shapes=ROWS, control_flow="assume").assumptions


def test_the_last_n_of_n_rows_are_no_slice():
    result = agrees(lambda x: x[-x.shape[0] :] + 1, *rows(4, 0, 1), dynamic_shapes=ROWS)
    assert "slice" not in operators(result)


def test_a_custom_function_is_traced_under_vmap():
    class Picked(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x, at: torch.ops.aten.index(x, [at]))
        setup_context = staticmethod(lambda context, inputs, output: None)

    agrees(lambda x: torch.vmap(lambda at: Picked.apply(x, at))(x.argmax(0)), *rows(4, 7), dynamic_shapes=ROWS)


def test_the_fields_of_a_configuration_are_not_read_through_its_guards():
    @dataclass
    class Configuration:
        scale: int = 2
        retired: int = 0
        unset: int = field(init=False)

        def __getattribute__(self, name):
            if name == "retired":
                raise RuntimeError("do not read this")
            return super().__getattribute__(name)

    model = torch.nn.Identity()
    model.configuration = Configuration()
    model.register_forward_hook(lambda module, inputs, output: output * module.configuration.scale)
    agrees(model, *rows(2))
