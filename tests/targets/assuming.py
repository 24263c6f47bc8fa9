"""Models that hold an assumption, each with inputs that keep it and inputs that break it."""

import io

import numpy
import torch

import popgen


def on_a_size(x):
    assert x.shape[0] % 2 == 0
    return x.sin(), x.sum(), x.argmax(), torch.ones(3), x.repeat(1, 3000), x > 0, x.sum().to(torch.uint8)


def on_data(x):
    assert x.sum() < 17
    return (x * 2,)


def in_a_branch(x):
    y = x
    if x.shape[0] > 2:
        assert x.shape[0] % 2 == 0
        y = x + 1
    return y, x.cos()


def in_a_loop(x):
    total = x[0]
    for step in range(x.shape[0]):
        assert step < 4
        total = total + x[step]
    return total, x


def in_a_branch_of_a_loop_that_would_not_end(x):
    left = x.sum()
    while left != 0:
        if left < 8:
            assert left == 0
        left = left - 8
    return (left,)


MODELS = [on_a_size, on_data, in_a_branch, in_a_loop, in_a_branch_of_a_loop_that_would_not_end]
KEEPING, BREAKING = torch.ones(4, 4), torch.ones(5, 4)


def exported(model, example=KEEPING, **options) -> bytes:
    popgen.export(model, (example,), file := io.BytesIO(), dynamic_shapes=({0: "n"},), **options)
    return file.getvalue()


def assert_right_then_spoiled(model, run) -> None:
    for got, want in zip(run(KEEPING.numpy()), model(KEEPING), strict=True):
        numpy.testing.assert_allclose(got, want, rtol=1e-5)
    for got in run(BREAKING.numpy()):
        assert (
            got.size == 0 if got.ndim else numpy.isnan(got) or got <= -(2**31) or (got.dtype == "uint8" and got == 255)
        )
