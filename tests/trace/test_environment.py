"""An export disturbs neither other threads nor what runs after it, and imports nothing slow."""

import copy
import functools
import gc
import importlib
import logging
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils import _python_dispatch

import popgen
from popgen._garbage import without_collection
from tests.trace.checking import ROWS, agrees, rows


def state():
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.compiler.is_compiling(),
        torch.compiler.is_exporting(),
        torch._higher_order_ops.utils._hop_compile_and_call,
        torch.nn.Module._compiled_call_impl,
        "apply" in vars(torch.autograd.function._SingleLevelFunction),
        torch._C._len_torch_dispatch_stack(),
        torch._C._len_torch_function_stack(),
        _python_dispatch.is_in_torch_dispatch_mode(),
        torch.get_rng_state().tolist(),
        sys.gettrace(),
    )


def test_state_is_restored_after_an_error():
    def model(x):
        assert torch.compiler.is_exporting() and torch.compiler.is_compiling()
        torch.set_grad_enabled(False)
        return x + torch.rand(3) if x.sum() > 0 else x.numpy()

    x = rows(2)
    before = state()
    with pytest.raises(popgen.PopgenError, match="NumPy"):
        popgen.export(model, x)
    assert state() == before


@pytest.mark.parametrize("function", [lambda layer, x: layer(x).t_(), lambda layer, x: x[layer(x).sum(1) > 0]])
def test_export_with_dynamic_sizes_keeps_no_weight_alive(function):
    class Model(torch.nn.Linear):
        def forward(self, x):
            return function(super().forward, x)

    model = Model(3, 3).eval()
    weight = weakref.ref(model.weight)
    popgen.export(model, tuple(rows(2)), dynamic_shapes=ROWS)
    del model
    gc.collect()
    assert weight() is None


def test_export_frees_its_stand_ins_without_the_garbage_collector():
    seen = []

    def model(x):
        y = (x + 1).t().contiguous()
        seen.extend(map(weakref.ref, (y, x.shape[0] > 1)))
        return y.relu()

    with without_collection():
        popgen.export(model, tuple(rows(2)), dynamic_shapes=ROWS)
        assert [one() for one in seen] == [None, None]


@pytest.mark.parametrize("use", [lambda x, n: x * n, lambda x, n: x[: len(x) - n], lambda x, n: x.new_ones(n)])
def test_dynamic_size_that_a_cache_keeps_is_never_taken_for_a_number(use):
    kept = logging.Filter()  # No journal looks into the objects of `logging`.
    popgen.export(lambda x: setattr(kept, "size", len(x)) or x + 1, tuple(rows(2)), dynamic_shapes=ROWS)
    stale = kept.size
    with pytest.raises(popgen.PopgenError, match="Clear that cache"):
        popgen.export(lambda x: use(x, stale), tuple(rows(2)), dynamic_shapes=ROWS)


def test_cache_that_is_keyed_by_a_dynamic_size_serves_a_second_export_and_eager_runs():
    steps = functools.cache(torch.arange)
    for _ in range(2):
        agrees(lambda x: x[:, 0] + steps(len(x)), *rows(2, 5), dynamic_shapes=ROWS)


def test_write_in_another_thread_fails_the_export_even_if_its_error_goes_unseen():
    def model(x):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(x.add_, 1)
        return x * 2

    with pytest.raises(popgen.PopgenError, match="another thread"):
        popgen.export(model, tuple(rows(2)))


def test_constant_that_a_cache_keeps_still_works_afterwards():
    @functools.cache
    def table():
        return torch.arange(9.0) * 2

    def model(x):
        return x + table()[: len(x)]

    for _ in range(2):
        result = popgen.export(model, torch.ones(2), dynamic_shapes=ROWS)
    assert result(torch.ones(3)).tolist() == model(torch.ones(3)).tolist() == [1, 3, 5]


def written(table, x):
    table[None, 0] = 5
    return table


@pytest.mark.parametrize(
    "use",
    [
        lambda table, x: table[(x > 0).long()],
        lambda table, x: table[None, : len(x), 1],
        lambda table, x: copy.copy(table),
        lambda table, x: copy.deepcopy(table),
        written,
    ],
)
def test_constant_that_a_cache_keeps_can_be_indexed_and_copied_afterwards(use):
    table = functools.cache(lambda: torch.arange(12.0).view(4, 3))
    popgen.export(lambda x: x + table()[0], torch.ones(3))
    (x,) = rows(2)
    torch.testing.assert_close(use(table(), x) + 0, use(torch.arange(12.0).view(4, 3), x))
    agrees(lambda x: x.sum() + use(table(), x), *rows(2, 3), dynamic_shapes=ROWS)


def test_import_runs_once_even_if_the_model_holds_the_table_of_modules(tmp_path, monkeypatch, capsys):
    (tmp_path / "late_part.py").write_text("print('loading')")
    monkeypatch.syspath_prepend(tmp_path)
    modules = sys.modules

    def model(x):
        if "late_part" not in modules:
            importlib.import_module("late_part")
        return x * 2 if x.sum() > 0 else x

    popgen.export(model, torch.ones(3))
    del modules["late_part"]
    assert capsys.readouterr().out.count("loading") == 1


def test_two_threads_export_while_a_third_runs_eagerly():
    inside, leave = threading.Barrier(3, timeout=60), threading.Barrier(3, timeout=60)

    def export(factor):
        def model(x):
            y = x * len(x)
            inside.wait()
            leave.wait()
            return y * factor

        return popgen.export(model, torch.ones(2, 3), dynamic_shapes=ROWS)

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(export, factor) for factor in (2, 3)]
        inside.wait()
        x = torch.ones(5, requires_grad=True)
        (x * len(x)).sum().backward()
        flags = bool(torch.compiler.is_exporting()), bool(torch.compiler.is_compiling())
        leave.wait()
    assert flags == (False, False)
    assert x.grad.tolist() == [5] * 5
    assert [future.result()(torch.ones(4, 3))[0, 0] for future in futures] == [8, 12]
    assert "len" not in globals()


def test_plain_export_imports_nothing_slow():
    script = """
import io, sys, torch, popgen
from torch import nn
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(2), nn.Linear(9, 8),
                      nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)).eval()
popgen.export(model, torch.randn(2, 3, 8, 8), io.BytesIO(), dynamic_shapes=({0: "batch"},))
slow = ["sympy", "torch._dynamo", "torch.onnx", "onnx", "onnxruntime", "jinja2", "yaml", "rich", "popgen.codegen"]
slow += ["popgen.trace.python", "popgen.trace.flow.joins", "popgen.trace.autograd.backward"]
slow += ["popgen.generated.ir.sampling"]
print([name for name in slow if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
