"""The ways to call a model: its inputs, their dynamic axes, and the sizes that each axis is tried at."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils import _pytree as pytree
from transformers import DynamicCache

from tests.models.configs import VOCABULARY, randomise

# The first size of each axis is the example's.
SIZES = {
    "batch": (3, 1, 4),
    "sequence": (13, 6, 37),
    "target": (5, 11, 2),
    "new": (3, 1, 6),
    "past": (10, 2, 19),
    "total": (13, 3, 25),
    "height": (64, 96, 128),
    "width": (96, 128, 64),
    "samples": (2400, 3333, 1700),
    "frames": (50, 37, 84),
    "rows": (8, 12, 16),
    "columns": (12, 20, 8),
    "pictures": (5, 9, 1),
}
# The sizes of one more run. Many models need a multiple of their stride, so the first image that one takes is used.
ODD_IMAGES = [
    {"height": 67, "width": 45, "rows": 9, "columns": 7},
    {"height": 95, "width": 63, "rows": 10, "columns": 6},
    {"height": 96, "width": 32, "rows": 4, "columns": 16},
]
ODD_LENGTHS = {"batch": 5, "sequence": 23, "target": 7, "new": 5, "past": 7, "total": 12, "samples": 2001, "frames": 61}
ODD_LENGTHS |= {"pictures": 3}


def tokens(*shape):
    return torch.randint(3, VOCABULARY, shape)


def padding(batch, length):
    """A mask whose rows end in padding, but for the second."""
    kept = torch.randint((length + 1) // 2, length, (batch, 1))
    kept[1:2] = length
    return (torch.arange(length) < kept).long()


def left_padding(batch, length):
    return padding(batch, length).flip(1)


def prompt(batch, length):
    """Token 0 stands for each of the 16 patches of an image."""
    return tokens(batch, length).index_fill(1, torch.arange(1, 17), 0)


def boxes(*shape):
    return torch.randint(0, 400, shape).cumsum(-1) // 2


def forward(model, **inputs):
    return model(**inputs)


def in_order(model, **inputs):
    return model(*inputs.values())


def resized(model, **inputs):
    return model(**inputs, interpolate_pos_encoding=True)


def step(model, input_ids, attention_mask, **past):
    """Some more tokens after a key-value cache, which crosses the boundary as plain tensors."""
    cache = DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[f"key{layer}"], past[f"value{layer}"], layer)
    logits = model(input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True).logits
    return logits, [(layer.keys, layer.values) for layer in cache.layers]


def prefill_and_step(model, input_ids):
    """The last token goes through the model's own kind of cache, which may be written in place."""
    first = model(input_ids[:, :-1], use_cache=True)
    keyword = "cache_params" if "cache_params" in first else "past_key_values"
    return first.logits, model(input_ids[:, -1:], use_cache=True, **{keyword: first[keyword]}).logits


@dataclass(frozen=True)
class Task:
    """`inputs` maps a keyword to its maker and its shape, in which a name is a dynamic axis."""

    inputs: dict[str, tuple]
    call: Any = forward
    sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def __or__(self, other):
        return Task(self.inputs | other.inputs, self.call, self.sizes | other.sizes)

    def at(self, **sizes):
        return replace(self, sizes=self.sizes | sizes)


def taking(call=forward, **inputs):
    return Task(inputs, call)


def image(height="height", width="width", call=forward, channels=3):
    return taking(call, pixel_values=(torch.randn, "batch", channels, height, width))


def text(length="sequence"):
    return taking(input_ids=(tokens, "batch", length), attention_mask=(padding, "batch", length))


TARGET = taking(decoder_input_ids=(tokens, "batch", "target"))
STEP = taking(step, input_ids=(tokens, "batch", "new"), attention_mask=(left_padding, "batch", "total"))
OWN_CACHE = taking(prefill_and_step, input_ids=(tokens, "batch", "sequence"))
WAVE = taking(input_values=(torch.randn, "batch", "samples"), attention_mask=(padding, "batch", "samples"))


class Positional(torch.nn.Module):
    """Takes and returns a flat tuple of tensors."""

    def __init__(self, model, names, call):
        super().__init__()
        self.model, self.names, self.call = model, names, call

    def forward(self, *tensors):
        result = self.call(self.model, **dict(zip(self.names, tensors, strict=True)))
        return tuple(leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor))


@dataclass(frozen=True)
class Built:
    """Export `model` on `example`. `runs` has other values at the example's sizes, two other sizes, and odd ones."""

    model: Positional
    example: tuple[torch.Tensor, ...]
    dynamic_shapes: tuple
    runs: list[tuple[torch.Tensor, ...]]


class Unbuildable(Exception):
    """No small version of an architecture runs in eager PyTorch, so there is nothing to export."""


def _cache_inputs(model):
    cache = DynamicCache()
    with torch.no_grad():
        model(tokens(1, 2), past_key_values=cache, use_cache=True)
    return {
        f"{name}{index}": (torch.randn, "batch", tensor.shape[1], "past", tensor.shape[3])
        for index, layer in enumerate(cache.layers)
        for name, tensor in {"key": layer.keys, "value": layer.values}.items()
    }


def _accepts(model, inputs):
    try:
        with torch.no_grad():
            model(*(tensor.clone() for tensor in inputs))
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True


def drawn(inputs, sizes):
    return tuple(make(*(sizes.get(n, n) for n in shape)) for make, *shape in inputs.values())


def build(make, task):
    """`make` returns the model."""
    torch.manual_seed(0)
    inner = make().eval()
    inputs = task.inputs | (_cache_inputs(inner) if task.call is step else {})
    sizes = SIZES | task.sizes
    example, *runs = (drawn(inputs, {name: tried[run] for name, tried in sizes.items()}) for run in (0, 0, 1, 2))
    model = Positional(inner, list(inputs), task.call)
    randomise(model, example)
    # A task that sets the sizes of an axis may have a limit on it.
    lengths = ODD_LENGTHS | {name: tried[0] for name, tried in task.sizes.items()}
    odd = (drawn(inputs, lengths | image) for image in ODD_IMAGES)
    runs += itertools.islice((one for one in odd if _accepts(model, one)), 1)
    axes = tuple({axis: n for axis, n in enumerate(shape) if isinstance(n, str)} for _, *shape in inputs.values())
    return Built(model, example, (axes,), runs)
