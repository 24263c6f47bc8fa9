"""Scripts for PopTorch's generator, and the operators of PopART that they use."""

import functools
import io
import subprocess
import sys
import textwrap
from pathlib import Path

import onnx
import pytest
import torch
import torch.nn.functional as F

import popgen
from popgen._paths import CPP
from popgen.codegen.driver import generate
from popgen.errors import SpecError
from tests.codegen.language import write_spec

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


def script(folder, rules):
    return write_spec(folder, textwrap.dedent(rules) + '\ngenerate("rules.py", "c10::aten", "Rules.cpp", globals())\n')


@pytest.mark.filterwarnings("error")
def test_a_script_gives_a_shape_as_a_tensor_and_it_stays_dynamic(tmp_path):
    rules = """
        expand("full_like", lambda x, y: op.expand(y, as_ir(tensor_shape(x))) + 1.0)
        expand("repeat", lambda x, counts: -op.tile(x, as_ir(counts)))
    """
    result = popgen.export(
        lambda x: torch.full_like(x, 2.0).repeat(2),
        (torch.zeros(2),),
        specs=script(tmp_path, rules),
        dynamic_shapes=({0: "n"},),
    )
    assert result(torch.zeros(3)).tolist() == [-3] * 6


def test_a_shape_in_a_variable_applies_where_it_is_fixed_and_is_refused_elsewhere(tmp_path):
    rules = """
        def full_like_handler(x, y):
            shape = as_ir(tensor_shape(x))
            return op.expand(y + 1.0, shape)
    """
    export = functools.partial(popgen.export, lambda x: torch.full_like(x, 2.0), specs=script(tmp_path, rules))
    assert export((torch.zeros(2),))(torch.zeros(2)).tolist() == [3, 3]
    with pytest.raises(popgen.PopgenError, match="constant"):
        export((torch.zeros(2),), dynamic_shapes=({0: "n"},))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ('expand("relu", op.relu)', 'convert("relu", 1)'),
        ('expand("silu", op.swish)', 'convert("silu", 1, "swish")'),
        ('expand("maximum", op.max)', 'convert("maximum", 2, "max")'),
        ("relu_handler = op.sigmoid", 'convert("relu", 1, "sigmoid")'),
        ('expand(aten="relu", fn=lambda x: -x)', 'expand(name="relu", expression=lambda x: -x)'),
        (
            'convert(aten="maximum", arity=2, popop="sub", swizzles=range(1, -1, -1))',
            'convert(name="maximum", arity=2, operator="sub", order=[1, 0])',
        ),
        ('forward(source="relu", dest="tanh")', 'forward(name="relu", other="tanh")'),
        (
            'simplify(name="reciprocal", fn=lambda x: 1.0 / x); expand("relu", lambda x: 1.0 / x)',
            'expand("relu", lambda x: op.reciprocal(x))',
        ),
        (
            'expand("sub", lambda x, y, a: x - alpha(a=cfloat(f=a), m=tensor_long(t=y)))',
            'expand("sub", lambda x, y, a: x - alpha(tensor_long(y), cfloat(a)))',
        ),
        (
            'expand("mse_loss", lambda x, y, r: op.identityloss(x, reduction(r=clong(n=r))))',
            'expand("mse_loss", lambda x, y, r: op.identityloss(x, reduction(clong(r))))',
        ),
    ],
)
def test_poptorch_s_spelling_generates_what_ours_does(theirs, ours, tmp_path):
    def code(rules):
        generate([script(tmp_path, rules)], tmp_path / "out", ["python"])
        return [line for line in (tmp_path / "out/python/rules.py").read_text().splitlines() if line[:1] != "#"]

    assert code(theirs) == code(ours)
    assert any(line.startswith("def ") for line in code(theirs))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('expand("relu", op.reluu)', "no operator `reluu`; did you mean `relu`"),
        ('expand("relu", op.relu, aten="relu", name="relu")', "`aten` is another name for `name`"),
    ],
)
def test_a_mistake_in_poptorch_s_spelling_is_a_located_error(rule, message, tmp_path):
    with pytest.raises(SpecError, match=rf"rules.py:2:\d+: error: .*{message}"):
        generate([script(tmp_path, rule)], tmp_path / "out")


@pytest.mark.parametrize(("path", "last"), [("rules.py", ""), ("utils/../rules.py", ", global_symbols=globals()")])
def test_python_runs_a_script_that_has_neighbours_and_defines_its_operator(path, last, tmp_path):
    (tmp_path / "utils").mkdir()
    (tmp_path / "utils/places.py").write_text("FILE = 'Twice.cpp'")
    rules = f"""
        import torch
        from utils import places
        torch.library.define("scripted::twice", "(Tensor x) -> Tensor")
        torch.library.impl("scripted::twice", "default", lambda x: x * 2)
        expand("scripted::twice", lambda x: op.detach(x) * 2)
        generate(script="rules.py", namespace="scripted", filename=places.FILE{last})
    """
    write_spec(tmp_path, rules)
    subprocess.run([sys.executable, path], cwd=tmp_path, check=True)
    assert "scripted::twice" in (tmp_path / "Twice.cpp").read_text()
