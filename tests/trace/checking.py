"""Exports a callable once, and holds the graph against eager PyTorch on other inputs."""

import copy

import torch
from torch.utils import _pytree as pytree

import popgen

ROWS = ({0: "rows"},)


def agrees(model, example, *others, **options):
    """`example` and each of `others` is a tuple of arguments, or one tensor."""
    result = popgen.export(model, copy.deepcopy(example), **options)
    for args in (example, *others):
        args = args if isinstance(args, tuple) else (args,)
        with torch.no_grad():
            want = copy.deepcopy(model)(*copy.deepcopy(args))
        got = result(*args)
        torch.testing.assert_close(pytree.tree_leaves(got), [torch.as_tensor(x) for x in pytree.tree_leaves(want)])
    return result


def rows(*counts, width=3):
    return [torch.randn(count, width) for count in counts]


def operators(result):
    return [node.op for node in result.program.graph.walk()]


def validated(x):
    """A model with an `assert`, which pytest would rewrite in a test's own file."""
    assert not x.isnan().any(), "no NaN"
    if x.min() < 0 or x.max() > 9:
        raise ValueError("out of range")
    return x.sqrt()


def is_plain(number):
    """A helper in another module than the model's."""
    return type(number) is int
