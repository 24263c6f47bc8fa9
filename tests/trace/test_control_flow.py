"""Higher-order operators become subgraphs."""

import pytest
import torch

import popgen
from tests.trace.checking import ROWS, operators, rows


def test_cond_takes_its_branch_in_each_run():
    def model(x):
        return torch.cond(x.sum() > 0, lambda x: {"y": x * 2}, lambda x: {"y": x[:1] - 1}, (x,))

    result = popgen.export(model, rows(2), dynamic_shapes=ROWS)
    assert result(torch.ones(3, 3))["y"].equal(torch.full((3, 3), 2.0))
    assert result(-torch.ones(3, 3))["y"].equal(torch.full((1, 3), -2.0))


def test_cond_on_a_size_is_no_assumption():
    result = popgen.export(
        lambda x: torch.cond(x.shape[0] > 2, torch.neg, torch.relu, (x,)), rows(4), dynamic_shapes=ROWS
    )
    assert [result(torch.ones(count, 3))[0, 0] for count in (2, 3)] == [1, -1]
    assert not result.assumptions


def test_view_that_a_branch_brings_up_to_date_is_also_right_outside():
    def model(x):
        base = x + 1
        row = base[0]
        base.mul_(2)
        return torch.cond(x.sum() > 0, lambda: row + 1, lambda: row - 1) + row

    assert popgen.export(model, rows(2))(torch.ones(2, 3)).equal(torch.full((3,), 9.0))


def test_branch_cannot_write_outside():
    with pytest.raises(popgen.PopgenError, match="from outside the branch"):
        popgen.export(lambda x: torch.cond(x.sum() > 0, lambda: x.add_(1), lambda: x * 2), rows(2))


def test_branches_must_agree():
    with pytest.raises(popgen.PopgenError, match=r"test_control_flow.py.*one branch gives float32"):
        popgen.export(lambda x: torch.cond(x.sum() > 0, lambda: x * 2, lambda: x.long()), rows(2))


def test_while_loop_runs_as_often_as_the_data_asks():
    def model(x):
        return torch.while_loop(lambda i, x: x.sum() < 20, lambda i, x: (i + 1, x * 2), (0, x))

    result = popgen.export(model, rows(2), dynamic_shapes=ROWS)
    assert "loop" in operators(result)
    assert [result(torch.ones(count, 3))[0] for count in (1, 4, 9)] == [3, 1, 0]


def test_scan_carries_and_stacks():
    from torch._higher_order_ops import scan

    def model(x):
        return scan(lambda total, row: (total + row, total * row), torch.ones(3), x)

    result, x = popgen.export(model, rows(2), dynamic_shapes=ROWS), torch.randn(5, 3)
    torch.testing.assert_close(result(x), (1 + x.sum(0), (1 + x.cumsum(0) - x) * x))


def test_map_applies_to_each_row():
    from torch._higher_order_ops import map

    result = popgen.export(
        lambda x: map(lambda row, k: row.sum() * k, x, torch.tensor(2.0)), rows(2), dynamic_shapes=ROWS
    )
    x = torch.randn(5, 3)
    torch.testing.assert_close(result(x), x.sum(1) * 2)


def test_loop_that_a_library_unrolls_for_exporters_is_traced_as_its_scan():
    from torch._higher_order_ops import associative_scan

    def model(x):
        if torch.compiler.is_compiling() and not torch.compiler.is_exporting():
            return associative_scan(lambda a, b: a * b, x, 0, combine_mode="generic")
        return torch.stack([x[: index + 1].prod(0) for index in range(x.shape[0])])

    result = popgen.export(model, rows(2), dynamic_shapes=ROWS)
    for x in rows(1, 5):
        torch.testing.assert_close(result(x), x.cumprod(0))
