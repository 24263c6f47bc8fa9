"""Files on OpenVINO, which is installed by hand: `pip install --no-deps openvino`."""

import numpy
import pytest
import torch

from tests.targets.assuming import BREAKING, KEEPING, MODELS, assert_right_then_spoiled, exported

openvino = pytest.importorskip("openvino", reason="OpenVINO is not installed")


def compiled(file, threads=1):
    core, settings = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    model = core.compile_model(core.read_model(file), "CPU", settings)
    return lambda x: model([x]).to_tuple()


@pytest.mark.parametrize("target", [None, "onnx"])
@pytest.mark.parametrize("model", MODELS)
def test_a_broken_assumption_spoils_every_output(model, target):
    assert_right_then_spoiled(model, compiled(exported(model, target=target)))


def test_a_broken_assumption_raises_where_a_large_output_is_not_cut():
    def model(x):
        assert x.shape[0] % 2 == 0
        return x.repeat(1, 3000)

    with pytest.raises(RuntimeError, match=r"Check_.* failed: .*n % 2"):
        compiled(exported(model, target_options={"spare_large_outputs": True}), threads=2)(BREAKING.numpy())


def test_a_node_that_fails_on_one_thread_raises_in_an_asynchronous_call():
    def model(x):
        assert x.shape[0] % 2 == 0
        return x[::2] + x[1::2]

    core = openvino.Core()
    file = core.read_model(exported(model, target="onnx"))
    request = core.compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()
    with pytest.raises(RuntimeError):
        request.start_async([BREAKING.numpy()])
        request.wait()


def test_a_broken_assumption_raises_where_an_output_is_a_single_bool():
    def model(x):
        assert x.shape[0] % 2 == 0
        return x.sum() > 0

    run = compiled(exported(model), threads=2)
    assert run(KEEPING.numpy())[0]
    with pytest.raises(RuntimeError, match="reshape"):
        run(BREAKING.numpy())


@pytest.mark.parametrize(
    "model",
    [
        lambda x: torch.view_as_real(torch.fft.rfft(x)),
        lambda x: torch.view_as_real(torch.fft.fft(x, dim=0)),
        lambda x: torch.view_as_real(torch.fft.ifft(x.flatten()).resolve_conj()),
        lambda x: torch.fft.irfft2(torch.fft.rfft2(x) * 2, x.shape[1:]),
        lambda x: torch.stft(x.flatten(1), 6, window=torch.hann_window(6), return_complex=True).abs(),
    ],
)
def test_a_fourier_transform_runs_along_any_axis(model):
    run, x = compiled(exported(model, torch.randn(2, 5, 6), target="onnx")), torch.randn(3, 5, 6)
    numpy.testing.assert_allclose(run(x.numpy())[0], model(x), atol=1e-4)


def test_the_result_of_a_branch_survives_growing_buffers():
    wide, narrow = torch.nn.Linear(32, 48), torch.nn.Linear(48, 32)

    def model(x):
        x = x.sin() if x.shape[0] % 2 else x.cos()
        for _ in range(2):
            x = x + torch.nn.functional.layer_norm(x, [32]).softmax(1)
            x = x + narrow(wide(torch.nn.functional.layer_norm(x, [32])).relu())
        return x

    run = compiled(exported(model, torch.randn(2, 5, 32), target="onnx"))
    for x in (torch.randn(rows, 5, 32) for rows in (3, 40, 301)):
        numpy.testing.assert_allclose(run(x.numpy())[0], model(x).detach(), atol=1e-4)


def test_a_broken_assumption_marks_wide_integers_in_32_bits():
    def model(x):
        assert x.shape[0] % 2 == 0
        return [x.sum().to(dtype) for dtype in (torch.int64, torch.uint32, torch.uint64)]

    run = compiled(exported(model, target="onnx"))
    assert list(map(int, run(KEEPING.numpy()))) == [16] * 3
    assert list(map(int, run(BREAKING.numpy()))) == [-(2**31), 2**31 - 1, 2**31 - 1]
