"""Scripted and traced code, against TorchScript's own interpreter."""

import copy
import enum
import io
import math
from typing import NamedTuple

import pytest
import torch
from click.testing import CliRunner
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils import _pytree as pytree

import popgen
from popgen.cli.export import export as command

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
ROWS = ({0: "rows"},)


def reloaded(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def agrees(model, *inputs, **options):
    inputs = inputs or (torch.rand(4, 3), -torch.rand(5, 3), torch.randn(1, 3), torch.randn(7, 3))
    result = popgen.export(model, (inputs[0],), dynamic_shapes=ROWS, **options)
    for x in inputs:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            want = [torch.as_tensor(one) for one in pytree.tree_leaves(model(x.clone()))]
        torch.testing.assert_close(pytree.tree_leaves(result(x)), want)
    return result


def operators(result):
    return [node.op for node in result.program.graph.walk()]


class Pair(NamedTuple):
    first: Tensor
    count: int


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


class Scaler:
    def __init__(self, factor: float):
        self.factor = factor

    def apply(self, x: Tensor) -> Tensor:
        self.factor += 1
        return x * self.factor


def containers(x: Tensor, bias: Tensor | None = None, scale: float = 2):
    assert x.dim() == 2 and x.size(1) == 3, f"bad shape {x.shape}"
    table = {'a"\n{0}': x, "b": x * scale}
    table["a"] = x + 1
    parts = [table[key] + len(key) for key in table]
    parts += list(x.chunk(2, 1))[1:]
    parts[0] = parts.pop().expand(-1, 3) if bias is None else bias
    scaler = Scaler(0.5)
    return Pair(scaler.apply(scaler.apply(torch.stack(parts))), x.size(0)), {"found": table.get("c", -x)}


def numbers(x: Tensor):
    n = x.size(0)
    made = (
        torch.arange(n, dtype=x.dtype, device=x.device)
        + torch.tensor([math.sqrt(n) + n**0.5 + -n // 2, n / 2 + -n % 3]).sum()
    )
    return made, x[: max(n - 2, 1)].to(torch.float64), x * float(x.sum()), int(x.sum() * 3), x.new_zeros([min([n, 3])])


def writes(x: Tensor):
    y = x.clone()
    y[:, 0] = 1
    y[y > 0.5] = 0.25
    y[0] += x[-1]
    with torch.no_grad():
        y.t().mul_(2)
    return y[:, torch.tensor([2, 0])], torch.jit.wait(torch.jit.fork(torch.neg, y))


def early_returns(x: Tensor):
    if x.size(0) > 4:
        if bool(x.sum() < -3):
            return x.abs()
        x = x + 1
    y = x * 2
    if y.max() > 2:
        return y.sin()
    return y


def loops(x: Tensor):
    rows, total = [], torch.zeros(3)
    for i in range(x.size(0)):
        total = total * 0.5 + x[i]
        rows.append(total)
    steps = 0
    while total.abs().sum() < 20:
        total, steps = total.abs() * 2 + 1, steps + 1
    return torch.stack(rows), total, steps


def pieces(x: Tensor):
    parts = [part.sum(0, keepdim=True) * (i + 1) for i, part in enumerate(x.split(2))]
    return torch.cat(parts), torch.stack([row.flip(0) for row in x.unbind(0)])


def exits(x: Tensor):
    total = torch.zeros(3)
    for i in range(x.size(0) - 1, -1, -2):
        if x[i, 0] < -0.5:
            continue
        if x[i, 1] > 0.7:
            break
        total = total + x[i]
    for row in x:
        if row.sum() > 1.5:
            return row + total
    return total


@pytest.mark.parametrize("function", [containers, numbers, writes, early_returns, loops, pieces, exits])
def test_a_scripted_function_agrees(function):
    agrees(torch.jit.script(function))


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(3, 3), nn.LayerNorm(3)])
        self.mode, self.gains = Mode.UP, [1.0, 2.0]

    @torch.jit.export
    def other(self, x: Tensor) -> Tensor:
        return self.layers[0](x) * self.gains[-1]

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x) + x if bool(x.sum() > 0) else x * 2
        return self.other(x) if self.mode == Mode.UP else x


def test_a_scripted_submodule_keeps_its_branches_and_the_names_of_its_weights():
    model = nn.Sequential(nn.Tanh(), torch.jit.script(Gate()), nn.Linear(3, 2))
    result = agrees(model, verify=True)
    assert "if" in operators(result)
    assert set(result.program.weights) == set(model.state_dict())


def test_loaded_and_frozen_modules_and_other_methods_agree():
    scripted = torch.jit.script(Gate().eval())
    assert agrees(reloaded(scripted)).input_names == ["x"]
    assert "layers.0.bias" in agrees(torch.jit.freeze(scripted)).program.weights
    assert "layers.0.bias" in agrees(scripted.other).program.weights


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.Upsample(scale_factor=2))
        self.pool = nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d((2, 1)), nn.Flatten(), nn.Dropout())
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8)
        self.recurrent = nn.LSTM(4, 3)

    def forward(self, x):
        n = x.size(0)
        y = self.pool(self.image(x.view(n, 1, 3, 1).expand(-1, -1, -1, 2)))
        y, (_, cell) = self.recurrent(self.encoder(y[:, None]))
        return F.pad(y.reshape(n * 3), (0, n + 1)), cell


@pytest.mark.parametrize("traced", [False, True])
def test_pytorchs_layers_agree(traced):
    model = Layers().eval()
    agrees(reloaded(torch.jit.trace(model, torch.rand(4, 3)) if traced else torch.jit.script(model)))


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, norm_first=True, activation="gelu")
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, x):
        y = x[:, :, None] * torch.arange(1, 5)
        padding = x < x.mean(1, keepdim=True) - 0.01
        y = self.encoder(self.encoder(y, src_key_padding_mask=padding))
        return self.attention(y, y, y, key_padding_mask=padding)


def test_the_fused_paths_of_attention_agree():
    agrees(torch.jit.script(Attending().eval()))


@torch.jit.ignore
def in_python(x: Tensor, n: int) -> Tensor:
    return sum(x**power for power in range(n))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(3))
        self.seen = 0

    @torch.jit.ignore
    def shifted(self, x: Tensor) -> Tensor:
        return x + self.mean * self.seen

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        self.seen += 2
        if x.sum() > 0:
            self.mean = self.mean + x.mean(0)
        return self.shifted(in_python(x, 3)) * self.calls


def test_writes_become_outputs_and_leave_the_module_unchanged():
    model, x = torch.jit.script(Counter()), torch.rand(4, 3)
    before = copy.deepcopy(model.state_dict())
    result = popgen.export(model, (x,), verify=True)
    assert sorted(result.output_names) == ["calls.updated", "mean.updated", "output"]
    torch.testing.assert_close(model.state_dict(), before)
    assert model.seen == 0
    for one in (x, -x):
        torch.testing.assert_close(result(one), Counter()(one))


def test_gradients_flow_through_scripted_code():
    scripted = torch.jit.script(Gate())
    agrees(lambda x: torch.autograd.functional.vjp(scripted, x, x.cos())[1])


def unknown(x: Tensor):
    return x + hash(x)


def test_an_unknown_operator_is_refused_at_its_own_line():
    with pytest.raises(popgen.PopgenError, match=r"(?s)test_torchscript.py:\d+.*aten::hash.*return x \+ hash"):
        popgen.export(torch.jit.script(unknown), (torch.rand(2),))


def test_a_failed_assertion_gives_its_message():
    with pytest.raises(popgen.PopgenError, match=r"bad shape \[2\]"):
        popgen.export(torch.jit.script(containers), (torch.rand(2),))


def test_the_command_exports_saved_modules(tmp_path):
    def run(*words):
        return CliRunner().invoke(command, [*map(str, words), "-o", str(tmp_path / "out.onnx")])

    traced, scripted = tmp_path / "tracé 1.pt", tmp_path / "scripted.pt"
    torch.jit.trace(nn.Sequential(nn.Embedding(9, 3), nn.Linear(3, 2)), torch.tensor([[8, 2]])).save(str(traced))
    torch.jit.script(Gate()).save(str(scripted))
    torch.save(Gate().state_dict(), tmp_path / "weights.pt")
    for words in ([traced], [traced, "--input", "int64:2,5"], [scripted, "--input", "4,3"]):
        assert "agrees" in run(*words, "--dynamic", "0=batch", "--verify").output
    assert "give an --input for each of x" in str(run(scripted).exception)
    assert "write the sizes" in str(run(scripted, "--input", "four").exception)
    assert "torch.jit.save" in str(run(tmp_path / "weights.pt").exception)


def fourth_row(x):
    return x[3]


def divided_by_the_other_rows(x):
    return x.sum(0) * (7 // (x.size(0) - 1))


@pytest.mark.parametrize("function", [fourth_row, divided_by_the_other_rows])
def test_errors_reach_python_as_runtime_errors(function):
    scripted = torch.jit.script(function)

    def model(x):
        try:
            return scripted(x)
        except (IndexError, ZeroDivisionError):
            return x.sum(0)
        except RuntimeError:
            return -x.sum(0)

    agrees(model)


def test_min_and_max_of_nan_are_the_interpreters():
    @torch.jit.script
    def model(x):
        v = float(x.mean().log())
        found = [max(0.0, v), max(v, 0.0), min(1, v), min(v, 1), max([0.0, v]), min([v, 0.0])]
        return torch.tensor(found).nan_to_num(7.0)

    agrees(model)


def nested_loops(depth):
    lines = ["def f(x):", *(f"for i{level} in range(1):" for level in range(depth)), "x = x + 1"]
    text = "".join(f"{'    ' * level}{line}\n" for level, line in enumerate(lines))
    return torch.jit.CompilationUnit(text + "    return x\n").f


def test_loops_nest_as_deeply_as_python_allows():
    agrees(nested_loops(19))
    with pytest.raises(popgen.PopgenError, match="nested more deeply than Python allows"):
        popgen.export(nested_loops(45), (torch.ones(2),))
