import io
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
import torch.nn.functional as F

import popgen
from popgen._paths import CPP
from popgen.codegen.driver import generate
from popgen.errors import SpecError

SCRIPT = Path(__file__).with_name("poptorch_script.py")
pytestmark = pytest.mark.filterwarnings("ignore:the rule for")


def everything(x, y):
    image, signs = x.view(1, 4, 2, 2), torch.where(y > 0, 1.0, -1.0)
    return (
        *(f(x) for f in (torch.expm1, torch.isnan, torch.logical_not, torch.t, torch.detach, F.silu, F.selu)),
        *(f(x, y) for f in (torch.atan2, torch.fmod, torch.remainder, torch.logical_and, torch.logical_or, torch.max)),
        *(f(x.abs()) for f in (torch.log1p, torch.log10)),
        F.leaky_relu(x, 0.3),
        F.hardtanh(x, -0.2, 0.7),
        torch.cat([x, y], 1).sub(2, alpha=3),
        x.index_select(-1, torch.tensor([3, 0])),
        x.topk(2, 0),
        torch.addmm(x, x, y, beta=0.5, alpha=2),
        F.pixel_shuffle(image, 2),
        torch.constant_pad_nd(x, (1, 2, 0, 3), 5.0),
        torch.ops.aten.reflection_pad2d(image, (1, 0, 0, 1)),
        torch.ops.aten.replication_pad2d(image, (2, 0, 1, 3)),
        *(F.l1_loss(x, y, reduction=mode) for mode in ("none", "mean", "sum")),
        F.hinge_embedding_loss(x, signs),
    )


def test_the_operators_of_popart_compute_what_pytorch_does():
    torch.manual_seed(0)
    x, y = torch.randn(2, 4, 4)
    result = popgen.export(everything, (torch.zeros(4, 4), torch.zeros(4, 4)), specs=[SCRIPT])
    torch.testing.assert_close(result(x, y), everything(x, y))


def test_random_operators_take_popart_s_order_of_arguments():
    torch.manual_seed(0)
    result = popgen.export(
        lambda x: (torch.randn(4000), x.clone().uniform_(2, 3)), (torch.zeros(4000),), specs=[SCRIPT]
    )
    normal, uniform = result(torch.zeros(4000))
    assert abs(normal.std() - 1) < 0.1
    assert 2 <= uniform.min() < 2.1 and 2.9 < uniform.max() <= 3


def test_a_script_replaces_the_built_in_rule(tmp_path):
    (tmp_path / "old.py").write_text(SCRIPT.read_text().replace('"silu", 1, "swish"', '"silu", 1, "softsign"'))
    file = io.BytesIO()
    popgen.export(F.silu, (torch.zeros(2),), file, specs=[tmp_path / "old.py"])
    assert [node.op_type for node in onnx.load_from_string(file.getvalue()).graph.node] == ["Softsign"]


def test_running_a_script_writes_one_file_that_compiles(tmp_path):
    done = subprocess.run([sys.executable, SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "the rule for `no_longer_in_pytorch` is left out" in done.stderr
    (file,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert file == tmp_path / "handlers/Handlers.gen.cpp"
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", "-Wall", "-Werror", f"-I{CPP / 'include'}", file], check=True)


def test_an_unknown_operator_is_an_error_even_in_a_script(tmp_path):
    (tmp_path / "old.py").write_text(SCRIPT.read_text().replace("op.edgePad", "op.edgyPad"))
    with pytest.raises(SpecError, match="the IR has no operator `edgyPad`"):
        generate([tmp_path / "old.py"], tmp_path / "out")
