"""The `stablehlo` target, run on XLA."""

import inspect
import re
import shutil
import subprocess
import sys

import jax
import pytest
import torch
from jax.extend import backend
from safetensors.torch import load_file

import popgen
from popgen._paths import TARGETS
from popgen.errors import LoweringError
from popgen.targets import DType
from tests.targets import programs
from tests.targets.core.operators import SAMPLES, check, check_sizes_and_special_values, dtypes_of

ROWS = ({0: "n"},)
OF_UNKNOWN_SIZE = {"unique", "non_zero", "compress", "max_roi_pool"}


def export(model, *args, **options):
    return popgen.export(model, args, target="stablehlo", **options)


def text_of(result, folder):
    result.save(folder / "model.mlir")
    return (folder / "model.mlir").read_text(encoding="ascii")


def test_it_is_short_and_uses_only_public_names():
    public = {"popgen", "popgen.api", "popgen.helpers", "popgen.operatorfactory", "popgen.targets"}
    assert programs.line_count(TARGETS / "stablehlo") < 1500
    assert programs.popgen_imports(TARGETS / "stablehlo") <= public
    assert not any("from .." in path.read_text(encoding="utf-8") for path in programs.files(TARGETS / "stablehlo"))


@pytest.mark.sweep
def test_a_copy_of_the_folder_works_outside_popgen(tmp_path):
    model, args, options = programs.bert()
    ours = text_of(export(model, *args, **options), tmp_path)
    folder = shutil.copytree(TARGETS / "stablehlo", tmp_path / "elsewhere")
    assert text_of(popgen.export(model, args, target=folder, verify=True, **options), tmp_path) == ours


@pytest.mark.sweep
def test_writing_imports_neither_jax_nor_the_generator(tmp_path):
    code = "popgen.export(torch.nn.Linear(2, 2), (torch.ones(2),), 'm.mlir', target='stablehlo'); print(*sys.modules)"
    command = [sys.executable, "-c", f"import sys, torch, popgen; {code}"]
    modules = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()
    assert not {"jax", "jaxlib", "onnx", "popgen.codegen"} & set(modules)


@pytest.mark.parametrize("name", ["bert", pytest.param("resnet", marks=pytest.mark.sweep), "gradient"])
def test_a_model_agrees(name):
    model, args, options = programs.MODELS[name]()
    assert export(model, *args, **options).verify(args) < 1e-3


@pytest.mark.parametrize("name", [name for name in programs.FLOWS if name != "branch_on_a_size"])
def test_branches_and_loops_run(name):
    programs.check_flow(name, "stablehlo")


def test_a_branch_on_a_size_is_an_assumption_unless_both_sides_fit_all_sizes():
    result = export(programs.branch_on_a_size, torch.ones(4, 3), dynamic_shapes=ROWS)
    assert result(torch.ones(2, 3)) == 2
    with pytest.raises(popgen.PopgenError, match=re.escape(result.assumptions[0].condition)):
        result(torch.ones(4, 3).repeat(2, 1)[:5])

    def model(x):
        return x.sin() if x.shape[0] > 2 else x.cos()

    result = export(model, torch.ones(4), dynamic_shapes=ROWS, target_options={"assume_sizes": False})
    torch.testing.assert_close(result(torch.ones(2)), model(torch.ones(2)))


def test_a_gradient_flows_through_a_counted_loop():
    x = torch.randn(4, 3)
    export(lambda x: programs.counted_loop(x)[1].sum(), x, dynamic_shapes=ROWS, grad="x").verify((x[:3],))


def test_a_training_step_follows_pytorch():
    model, args, _ = programs.gradient()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    step = popgen.export_training_step(model, args, optimizer=optimizer, target="stablehlo")
    losses = [step(*args) for _ in range(3)]
    for found in losses:
        optimizer.zero_grad()
        (loss := model(*args)).backward()
        optimizer.step()
        torch.testing.assert_close(found, loss.detach())


def test_it_uses_the_operators_that_stablehlo_has(tmp_path):
    def model(x, w, index):
        y = torch.nn.functional.max_pool2d(torch.conv2d(x, w), 2).flatten(1)
        y = torch.fft.rfft(y @ y.T).abs().sort().values[index]
        return programs.branch(programs.open_loop(y.index_add(0, index, y)))

    result = export(model, torch.randn(4, 1, 5, 5), torch.randn(2, 1, 2, 2), torch.tensor([1, 0, 1]), verify=True)
    used = set(re.findall(r'"stablehlo\.(\w+)"', text_of(result, tmp_path)))
    assert used >= {"dot_general", "convolution", "reduce_window", "gather", "scatter", "sort", "fft", "while", "case"}


def test_main_takes_every_input_and_locations_name_the_line(tmp_path):
    def model(unused, x):
        return x.tanh()

    result = export(model, torch.ones(1, dtype=torch.int8), torch.ones(2), input_names=['a "b"\n', "é"], verify=True)
    text = text_of(result, tmp_path)
    assert r'@main(%0: tensor<1xi8> {popgen.name = "a \22b\22\0A"}, %1: tensor<2xf32> {popgen.name = "\C3\A9"})' in text
    (alias,) = re.findall(r'"stablehlo.tanh".* loc\((#\w+)\)', text)
    assert re.search(rf'{alias} = loc\(".*tanh.*test_stablehlo.py":{inspect.getsourcelines(model)[1] + 1}:', text)


class Stored(torch.nn.Module):
    """Weights of each width, one of them strided and longer than a piece of the stream."""

    def __init__(self):
        super().__init__()
        self.register_buffer("flags", torch.rand(11) > 0.5)
        self.register_buffer("strided", torch.randn(300, 500).T[::2])
        self.register_buffer("brain", torch.tensor([0.1, -0.0, torch.inf]).bfloat16())
        self.register_buffer("short", torch.tensor([1e-7, 65504.0]).half())
        self.register_buffer("long", torch.tensor([-(2**63), 2**63 - 1]))
        self.register_buffer("tiny", torch.tensor(5e-300, dtype=torch.float64))

    def forward(self, flag):
        return [torch.where(flag, one, torch.zeros_like(one)) for one in self.buffers()]


def test_weights_keep_their_bits_inside_the_file_and_beside_it(tmp_path):
    model = Stored()
    result = export(model, torch.tensor(True))
    torch.testing.assert_close(result(torch.tensor(True)), list(model.buffers()), rtol=0, atol=0)
    result.save(tmp_path / "model.mlir", external_data=True)
    torch.testing.assert_close(load_file(tmp_path / "model.mlir.safetensors"), dict(model.state_dict()), rtol=0, atol=0)
    text = (tmp_path / "model.mlir").read_text(encoding="ascii")
    assert len(text) < 10000
    assert set(re.findall(r'name = "(\w+)"', text.partition("->")[0])) == {"flag", *model.state_dict()}


def test_an_assumption_is_a_shape_assertion():
    def model(x):
        assert x.shape[0] % 2 == 0
        return x + 1

    result = export(model, torch.ones(4), dynamic_shapes=ROWS)
    assert result(torch.ones(6)).tolist() == [2] * 6
    with pytest.raises(popgen.PopgenError, match=re.escape(result.assumptions[0].condition)):
        result(torch.ones(5))


def test_axes_of_one_name_must_agree(tmp_path):
    text = text_of(export(torch.add, torch.ones(4), torch.ones(4), dynamic_shapes=ROWS * 2), tmp_path)
    assert re.search(r'"shape_assertion".*axis 0 of `\w+` has the size n', text)


def on_xla(text, *inputs):
    """The results of the file itself, where popgen's runner would raise."""
    with jax.enable_x64(True):
        device = jax.devices("cpu")[0]
        program = device.client.compile_and_load(text, [device], backend.get_compile_options(1, 1))
        return [one.tolist() for one in program.execute([jax.device_put(x.numpy(), device) for x in inputs])]


def test_a_check_on_values_that_fails_spoils_the_results(tmp_path):
    def model(x, flag):
        if flag:
            x = torch.linalg.cholesky(x)
        return x, x.argmax()

    result = export(model, torch.eye(2), torch.tensor(True))
    assert result(-torch.eye(2), torch.tensor(False))[0].tolist() == [[-1, 0], [0, -1]]
    with pytest.raises(popgen.PopgenError, match=re.escape(result.assumptions[0].condition)):
        result(-torch.eye(2), torch.tensor(True))
    factor, index = on_xla(text_of(result, tmp_path), -torch.eye(2), torch.tensor(True))
    assert torch.tensor(factor).isnan().all() and index == 2**63 - 1


def test_with_a_bool_result_a_further_one_numbers_the_first_check_that_failed(tmp_path):
    def model(x, i):
        y = x[i]
        return 6 // y > 2

    x = torch.tensor([2, 0])
    text = text_of(export(model, x, torch.tensor([0])), tmp_path)
    assert re.search(r'popgen.checks = \["each index is in range \(.*\)", "no integer is divided by 0 \(', text)
    assert [on_xla(text, x, torch.tensor([i]))[1] for i in (-2, 2, 1)] == [0, 1, 2]
    assert "popgen.failure" not in text_of(export(model, x, x, target_options={"check_operands": False}), tmp_path)


def counts_down(x, i):
    left = x[i]
    while left != 0:
        left = left - 1
    return left


def doubles(x, i):
    for _ in range(7 // (i.item() + 2)):
        x = x * 2
    return x


@pytest.mark.parametrize(
    ("model", "bad", "message"),
    [
        (lambda x, i: x.float()[i[None]].argmax(), 2, "in range"),
        (lambda x, i: x.index_put((i[None],), x[:1]), -3, "in range"),
        (lambda x, i: x[i[None]] if i > 0 else x[:1], 2, "in range"),
        (counts_down, 2, "in range"),  # The clamped index would give a loop without end.
        (doubles, -2, "divided by 0"),
        (lambda x, i: x % (i + 2), -2, "divided by 0"),
        (lambda x, i: x * (7 // (i.item() + 2)), -2, "divided by 0"),
    ],
)
def test_a_run_fails_on_an_operand_that_pytorch_rejects(model, bad, message):
    x = torch.tensor([2, -1])
    result = export(model, x, torch.tensor(0))
    torch.testing.assert_close(result(x, torch.tensor(0)), model(x, torch.tensor(0)))
    with pytest.raises(popgen.PopgenError, match=rf"{message} \(.*test_stablehlo.py:"):
        result(x, torch.tensor(bad))


@pytest.mark.parametrize(("model", "rows"), [(lambda x: x.split([1, 3]), 5), (lambda x: x.topk(3), 2)])
def test_a_run_fails_on_a_size_that_pytorch_rejects(model, rows):
    result = export(model, torch.ones(4), dynamic_shapes=ROWS)
    with pytest.raises(popgen.PopgenError, match=re.escape(result.assumptions[-1].condition)):
        result(torch.ones(rows))


def test_a_division_by_a_constant_or_a_broadcast_is_exact():
    def model(x, y):
        return x / 41, x / y, x.double() / 49

    x, y = torch.arange(200.0), torch.tensor(41.0)
    torch.testing.assert_close(export(model, x, y)(x, y), model(x, y), rtol=0, atol=0)


def test_the_extremes_of_a_large_tensor_keep_a_nan():
    def model(x):
        return x.amax(1), x.amin(), x.argmin(1), x.softmax(1), torch.max_pool2d(x[None], 3)

    x = torch.randn(12, 4096)
    x[3, 77] = torch.nan
    torch.testing.assert_close(export(model, x)(x), model(x), equal_nan=True)


def test_a_product_with_a_mask_keeps_a_nan():
    inputs = torch.tensor([torch.nan, torch.inf, 2.0]), torch.tensor([False, False, True])
    torch.testing.assert_close(export(torch.mul, *inputs)(*inputs), torch.mul(*inputs), equal_nan=True)


def test_a_list_of_sizes_is_not_taken_for_a_number_and_its_dtype():
    code = int(DType.int64)
    assert export(lambda: torch.rand(2, code))().shape == (2, code)


def test_a_size_that_depends_on_data_is_refused_with_its_line():
    def model(x):
        return x[x > 0]

    with pytest.raises(LoweringError, match=rf"test_stablehlo.py:{inspect.getsourcelines(model)[1] + 1} .*torch.where"):
        export(model, torch.ones(3))


def test_a_mask_may_select_where_the_size_of_the_result_is_known():
    def model(x, y):
        return x.masked_scatter(x[0] > 0, y), torch.pdist(x), torch.tril_indices(x.shape[0], 3, -1)

    result = export(model, torch.randn(4, 3), torch.randn(30), dynamic_shapes=({0: "n"}, None))
    x, y = torch.tensor([[1.0, -1.0, 2.0]]) * torch.rand(5, 3), torch.randn(30)
    torch.testing.assert_close(result(x, y), model(x, y))


def test_a_loop_writes_entries_of_a_tensor():
    def model(x, i):
        sums = torch.zeros_like(x)
        for t in range(x.shape[0]):
            sums[t] = x.sum(0) * t
        sums[:, i] = x[:, 0]
        return sums

    result = export(model, torch.ones(4, 3), torch.tensor(0), dynamic_shapes=({0: "n"}, None))
    for inputs in [(torch.randn(5, 3), torch.tensor(-1)), (torch.randn(0, 3), torch.tensor(1))]:
        torch.testing.assert_close(result(*inputs), model(*inputs))
    with pytest.raises(popgen.PopgenError, match="in range"):
        result(torch.ones(5, 3), torch.tensor(3))


def test_experts_take_runs_of_rows_that_the_data_decides():
    rows, matrices, ends = torch.randn(6, 4), torch.randn(3, 4, 4), torch.tensor([2, 2, 6], dtype=torch.int32)
    result = export(torch._grouped_mm, rows, matrices, torch.zeros_like(ends))
    torch.testing.assert_close(result(rows, matrices, ends), torch._grouped_mm(rows, matrices, ends))


def test_random_numbers_differ_between_nodes_and_runs():
    result = export(lambda x: (torch.rand_like(x), torch.rand_like(x)), torch.ones(4), dynamic_shapes=ROWS)
    draws = torch.stack([*result(torch.ones(5000)), *result(torch.ones(5000))])
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 0.1 and abs(draws.mean() - 0.5) < 0.02


def test_random_numbers_of_16_bits_stay_below_1():
    result = export(lambda: [torch.rand(30000, dtype=dtype).max() for dtype in (torch.float16, torch.bfloat16)])
    assert all(0.99 < largest < 1 for largest in result())


@pytest.mark.sweep
@pytest.mark.parametrize("sample", [one for one in SAMPLES if one.op not in OF_UNKNOWN_SIZE], ids=lambda one: one.op)
def test_an_operator_agrees_in_every_dtype_and_at_every_size(sample):
    check_sizes_and_special_values("stablehlo", sample)
    for dtype in dtypes_of(sample):
        check("stablehlo", sample, dtype)
