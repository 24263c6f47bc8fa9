"""The C++ program that turns a `.pt2` archive into StableHLO. It needs libzip and nlohmann-json to build."""

import subprocess
import zipfile
from pathlib import Path

import numpy
import pytest
import torch
import transformers
from torch.utils import _pytree as pytree

from popgen import native
from tests.native.test_package import run

pytestmark = [pytest.mark.sweep, pytest.mark.xdist_group("cpp")]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    build, source = tmp_path_factory.mktemp("pt2"), Path(__file__).parents[2] / "examples" / "pt2"
    run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={native.build()}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra")
    run("cmake", "--build", build)
    return build / "pt2_to_stablehlo"


class Function(torch.nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def saved(folder, model, inputs, **options):
    torch.export.save(torch.export.export(model, inputs, **options).run_decompositions(), folder / "my modèle.pt2")
    return folder / "my modèle.pt2"


def on_xla(file, inputs):
    import jax  # Only this sweep needs it.
    from jax.extend import backend

    with jax.enable_x64(True):
        device = jax.devices("cpu")[0]
        compiled = device.client.compile_and_load(file.read_text(), [device], backend.get_compile_options(1, 1))
        results = compiled.execute([jax.device_put(x.numpy(), device) for x in inputs])
        return [torch.from_numpy(numpy.array(one)) for one in results]


def assert_agrees(program, folder, model, inputs):
    run(program, saved(folder, model.eval(), pytree.tree_map(torch.zeros_like, inputs)), folder / "model.mlir")
    found = on_xla(folder / "model.mlir", inputs)
    with torch.no_grad():
        wanted = pytree.tree_leaves(model(*inputs))
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-4, equal_nan=True)


def test_the_program_links_neither_python_nor_torch(program):
    libraries = [line.split()[0] for line in run("ldd", program).splitlines()]
    assert [name for name in libraries if "python" in name or "torch" in name] == []


def test_a_resnet_agrees_with_pytorch(program, tmp_path):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1])
    model = transformers.ResNetForImageClassification(config)
    model(torch.randn(4, 3, 32, 32))  # It moves the running statistics off their first values.
    assert_agrees(program, tmp_path, model, (torch.randn(2, 3, 32, 32),))


def test_a_bert_agrees_with_pytorch(program, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 37}
    config = transformers.BertConfig(vocab_size=99, initializer_range=0.2, **sizes)
    mask = torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
    assert_agrees(program, tmp_path, transformers.BertModel(config), (torch.randint(99, (2, 7)), mask))


def test_each_kind_of_argument_and_of_stored_tensor_is_read(program, tmp_path):
    def forward(self, x, index):
        values, places = x.topk(2)
        return (
            x @ self.turned + self.part,
            x.masked_fill(self.flags, -torch.inf).softmax(-1),
            (x.half() * self.halves).masked_fill(x > 1, torch.nan),
            x[:, index] + torch.tensor([1.0, 2.0]),
            x.index_put([index], values[:, :1], accumulate=True),
            torch.cat(x.split([1, 3], 1)[::-1], 1).cumsum(1),
            torch.div(places, 2, rounding_mode="floor") & 1,
            x.double().as_strided([2], [5]) * x[0, 0].item(),
        )

    torch.manual_seed(0)
    memory = torch.randn(4, 4)
    stored = {"turned": memory.T, "part": memory[2], "flags": memory[0] > 0, "halves": memory[1].half()}
    assert_agrees(program, tmp_path, Function(forward, **stored), (torch.randn(2, 4), torch.tensor([1, 1])))


def test_an_index_that_is_out_of_range_shows_in_the_results(program, tmp_path):
    x = torch.randn(3)
    archive = saved(tmp_path, Function(lambda _, x, i: (x[i], x[i].int(), x[i] > 0)), (x, torch.tensor([0])))
    run(program, archive, tmp_path / "model.mlir")
    assert on_xla(tmp_path / "model.mlir", (x, torch.tensor([-1])))[::3] == [x[2], 0]
    floats, integers, _, failure = on_xla(tmp_path / "model.mlir", (x, torch.tensor([3])))
    assert floats.isnan() and integers == 2**31 - 1 and failure == 1


def refusal(program, archive):
    """The message, after which an earlier output is as it was."""
    (output := archive.with_name("earlier.mlir")).write_text("earlier")
    done = subprocess.run([program, archive, output], capture_output=True, text=True)
    assert (done.returncode, output.read_text(), list(archive.parent.glob("earlier.mlir.*"))) == (1, "earlier", [])
    return done.stderr


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda _, x: x.relu(), {"dynamic_shapes": (({0: torch.export.Dim("n")},),)}, "a size is dynamic"),
        (lambda _, x: x.T.as_strided([2], [1]), {}, "not contiguous"),
        (lambda _, x: torch.linalg.eig(x)[0].real, {}, "aten::linalg_eig.default"),
    ],
)
def test_what_the_program_cannot_convert_is_refused(program, tmp_path, function, options, message):
    assert message in refusal(program, saved(tmp_path, Function(function), (torch.randn(3, 3),), **options))


@pytest.mark.parametrize(
    ("name", "message"), [("model.json", "is not as `torch.export.save` writes it"), ("weight_0", "is cut short")]
)
def test_a_damaged_archive_is_refused(program, tmp_path, name, message):
    archive = saved(tmp_path, torch.nn.Linear(3, 3), (torch.randn(3),))
    with zipfile.ZipFile(archive) as whole, zipfile.ZipFile(tmp_path / "cut.pt2", "w") as cut:
        for entry in whole.namelist():
            cut.writestr(entry, whole.read(entry)[: -5 if entry.endswith(name) else None])
    assert message in refusal(program, tmp_path / "cut.pt2")
    archive.write_bytes(archive.read_bytes()[:-99])
    assert "no whole ZIP file" in refusal(program, archive)
