"""A call of each IR operator, with the same in PyTorch."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
import yaml

from popgen._paths import SPECS
from popgen.ir.dtypes import BOOL, COMPLEX, FLOAT, INTEGER, WHOLE_BYTES, DType
from tests import vision_operators
from tests.targets.default.terms import build

ENTRIES = {
    name: entry
    for file in sorted((SPECS / "ir").glob("*.yaml"))
    for name, entry in yaml.safe_load(file.read_bytes()).items()
}
_GROUPS = {"integer": {INTEGER}, "float": {FLOAT}, "complex": {COMPLEX}, "any": {BOOL, INTEGER, FLOAT, COMPLEX}}
ROWS = 7  # The one size that tests make dynamic, or zero.


class Sample(NamedTuple):
    """An input is a shape, for random data of the dtype under test, or a function from that data's maker."""

    op: str
    inputs: list
    reference: Callable
    operands: tuple = ()
    attributes: dict = {}  # noqa: RUF012
    low: float = -3

    def formula(self, *terms):
        terms = [list(terms)] if self.op == "concat" else terms
        first = terms[0][0] if self.op == "concat" else terms[0]
        return build(first.ir, self.op, *terms, *self.operands, **self.attributes)

    def dtypes(self):
        names = ENTRIES[self.op]["dtypes"]["T"]
        return [d for d in WHOLE_BYTES if any(d.name == name or d.category in _GROUPS.get(name, ()) for name in names)]

    def tensors(self, dtype, rows=ROWS):
        generator = torch.Generator().manual_seed(0)
        kind = getattr(torch, dtype.name)

        def make(*shape):
            numbers = torch.rand(2, *shape, generator=generator, dtype=torch.float64) * (3 - self.low) + self.low
            if dtype.category == COMPLEX:
                return torch.complex(numbers[0], numbers[1]).to(kind)
            if dtype.category == BOOL:
                return numbers[0] > 0
            if dtype.category == INTEGER:
                return (numbers[0].abs() * 3 if dtype.name[0] == "u" else numbers[0] * 3).long().to(kind)
            return numbers[0].to(kind)

        tensors = [one(make) if callable(one) else make(*one) for one in self.inputs]
        return [x[tuple(slice(rows if size == ROWS else None) for size in x.shape)] for x in tensors]

    def expected(self, dtype, tensors):
        """Computed in the widest dtype of its kind. Results of that dtype narrow again, except for positions."""
        kind = getattr(torch, dtype.name)
        wide = {FLOAT: torch.float64, COMPLEX: torch.complex128}.get(dtype.category, torch.int64)
        given = [x if callable(one) else x.to(wide) for one, x in zip(self.inputs, tensors, strict=True)]
        results = self.reference(*given)
        results = list(results) if isinstance(results, list | tuple) else [results]
        outputs = [*ENTRIES[self.op].get("outputs", {"output": "T"}).values()]
        narrow = {"T": kind, "T[]": kind, "real(T)": kind.to_real()}
        if outputs == ["complex(T)"]:
            narrow["complex(T)"] = kind.to_complex()
        return [x.to(narrow.get(outputs[min(i, len(outputs) - 1)], x.dtype)) for i, x in enumerate(results)]


def _one(op, inputs, reference, *operands, low=-3, **attributes):
    return Sample(op, inputs, reference, operands, attributes, low)


def _each(names, inputs, module=torch, low=-3):
    pairs = (name.partition(":")[::2] for name in names.split())
    return [_one(op, inputs, getattr(module, other or op), low=low) for op, other in pairs]


def _indices(limit, *shape):
    return lambda _: torch.arange(math.prod(shape)).reshape(shape) * 5 % limit


def _flags(*shape):
    return lambda _: torch.arange(math.prod(shape)).reshape(shape) % 3 == 0


def _scatter(kind, name):
    def reference(x, index, updates):
        return x.scatter_add(1, index, updates) if kind == "add" else x.scatter_reduce(1, index, updates, name)

    def rows(x, index, updates):
        return reference(x.T, index.expand(-1, x.shape[1]).T, updates.T).T

    return [
        _one("scatter_elements", [X, _indices(4, ROWS, 6), (ROWS, 6)], reference, 1, kind),
        _one("scatter_nd", [(4, ROWS), _indices(4, 6, 1), (6, ROWS)], rows, kind),
    ]


def _convolved(function, **options):
    """PyTorch's integer convolutions take no dilation, and float64 holds these sums."""

    def reference(*tensors):
        if tensors[0].dtype is torch.int64:
            return function(*(x.double() for x in tensors), **options).long()
        return function(*tensors, **options)

    return reference


def _pooled(x):
    values, places = F.max_pool2d(x.double(), 3, 2, 1, ceil_mode=True, return_indices=True)
    return values.to(x.dtype), places + torch.arange(x.shape[0] * 4).reshape(-1, 4, 1, 1) * 30


def _folded(x):
    options = {"dilation": (1, 2), "padding": 1, "stride": (2, 1)}
    return (
        F.fold(x.double(), (5, 4), 2, **options).long() if x.dtype is torch.int64 else F.fold(x, (5, 4), 2, **options)
    )


def _aligned(x, boxes, images):
    return vision_operators.roi_align(x, torch.cat([images[:, None], boxes], 1), 1.0, 2, 3, 2, True)


def _regions(make):
    return make(ROWS, 5).abs() * torch.tensor([0, 1, 1, 2, 2])


def _region_maxima(x, rois):
    return vision_operators.roi_pool(x, rois.double(), 1.0, 2, 4)[0]


def _deformed(x, w, offset, b):
    return vision_operators.deform_conv2d(x, w, offset, None, b, 1, 1, 0, 0, 1, 1, 1, 1, False)


def _unique(x):
    values, inverse, counts = x.unique(return_inverse=True, return_counts=True)
    first = [x.flatten().tolist().index(value) for value in values.tolist()]
    return values, torch.tensor(first, dtype=torch.int64), inverse.flatten(), counts


def _recurrent(op, gates, order, **attributes):
    """`order` lists ONNX's gates in PyTorch's order."""

    def reference(x, w, r, b):
        layer = getattr(torch.nn, op.upper())(3, 2, bidirectional=True, dtype=x.dtype).requires_grad_(False)
        parts = [part for side in range(2) for part in (w[side], r[side], *b[side].chunk(2))]
        for parameter, part in zip(layer.parameters(), parts, strict=True):
            parameter.copy_(torch.cat([part.chunk(gates)[i] for i in order]))
        y, state = layer(x)
        return y.unflatten(2, (2, 2)).transpose(1, 2), *(state if op == "lstm" else [state])

    inputs = [(5, 4, 3), (2, 2 * gates, 3), (2, 2 * gates, 2), (2, 4 * gates)]
    absent = [None] * (3 if op == "lstm" else 2)
    return _one(op, inputs, reference, *absent, hidden_size=2, direction="bidirectional", **attributes)


X, IMAGE, CHANNELS = (ROWS, 4), (ROWS, 4, 5, 6), (4,)
WINDOW = {"strides": [2, 1], "pads": [1, 1, 1, 1], "dilations": [1, 2]}
IN_TORCH = {"stride": (2, 1), "padding": 1, "dilation": (1, 2), "groups": 2}
POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": True}
HEADS = [(ROWS, 4, 3, 8), (ROWS, 2, 5, 8), (ROWS, 2, 5, 6)]

SAMPLES = [
    *_each("add sub mul max:maximum min:minimum equal:eq less less_or_equal:le greater greater_or_equal:ge", [X, (4,)]),
    *_each("bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor", [X, (4,)]),
    *_each("neg abs sign floor ceil round exp expm1 sin cos tan sinh cosh tanh atan asinh erf sigmoid relu", [X]),
    *_each("is_nan:isnan is_inf:isinf logical_not identity:clone stop_gradient:clone conj real", [X]),
    *_each("asin acos atanh log1p log sqrt acosh reciprocal", [X]),
    *_each("leaky_relu elu celu selu hard_swish:hardswish softplus softsign mish gelu", [X], F),
    *_each("pow", [X, (4,)], low=0.5),
    *_each("complex", [X, (4,)]),
    *_each("view_as_real", [X]),
    *_each("view_as_complex", [(ROWS, 2)]),
    *_each("matmul", [(2, ROWS, 4), (4, 3)]),
    *_each("matmul", [(3, ROWS), (ROWS,)]),
    _one("bitwise_not", [lambda make: make(*X)], lambda x: ~x if x.dtype is torch.bool else ~x.long()),
    _one("imag", [X], lambda x: x.imag if x.is_complex() else x * 0),
    _one("div", [X, X], lambda a, b: a.div(b, rounding_mode="trunc" if a.dtype is torch.int64 else None), low=0.5),
    _one("mod", [X], lambda x: x.remainder(2), 2),
    _one("mod", [X], lambda x: x.fmod(2), 2, True),
    _one("clip", [X], lambda x: x.clamp(min=1), 1),
    _one("bit_shift", [X], lambda x: x << 5, 5, "LEFT"),
    _one("bit_shift", [X], lambda x: x >> 1, 1, "RIGHT"),
    _one("where", [_flags(ROWS, 1), X, (4,)], torch.where),
    _one("cast", [X], lambda x: x != 0, DType.bool),
    _one("prelu", [X, (4,)], F.prelu),
    _one("hard_sigmoid", [X], F.hardsigmoid, 1 / 6, 0.5),
    _one("gelu", [X], lambda x: F.gelu(x, approximate="tanh"), "tanh"),
    _one("softmax", [X], lambda x: x.softmax(0), 0),
    _one("log_softmax", [X], lambda x: x.log_softmax(1), 1),
    _one("reduce_sum", [IMAGE], lambda x: x.sum((0, 2)), [0, -2], False),
    _one("reduce_mean", [X], lambda x: x.mean(0, keepdim=True), [0]),
    _one("reduce_prod", [X], lambda x: x.prod(0), [0], False),
    _one("reduce_max", [IMAGE], lambda x: x.amax((1, 3)), [1, 3], False),
    _one("reduce_min", [X], lambda x: x.amin(1, keepdim=True), [-1]),
    _one("reduce_l2", [X], lambda x: x.norm(dim=0), [0], False),
    _one("reduce_log_sum_exp", [X], lambda x: x.logsumexp(0), [0], False),
    _one("identity_loss", [X], torch.mean, "mean"),
    _one("arg_max", [X], lambda x: x.argmax(1), 1, False),
    _one("arg_min", [X], lambda x: x.argmin(1, keepdim=True), -1),
    _one("cum_sum", [X], lambda x: x.cumsum(0), 0),
    _one("cum_prod", [X], lambda x: x.cumprod(0), 0),
    _one("cum_prod", [X], lambda x: F.pad(x[:, 1:], (0, 1), value=1).flip(1).cumprod(1).flip(1), -1, True, True),
    _one("top_k", [X], lambda x: [y[:, :3] for y in x.sort(descending=True, stable=True)], 3),
    _one("unique", [X], _unique),
    _one("shape", [IMAGE], lambda x: torch.tensor(x.shape[:-1]), end=-1),
    _one("reshape", [X], lambda x: x.reshape(-1, 2), [-1, 2]),
    _one("squeeze", [(ROWS, 1)], lambda x: x.squeeze(1), [-1]),
    _one("unsqueeze", [X], lambda x: x[None, ..., None], [-1, 0]),
    _one("transpose", [X], torch.t, [1, 0]),
    _one("expand", [X], lambda x: x.expand(2, -1, -1), [2, 1, 1]),
    _one("tile", [X], lambda x: x.tile(2, 3), [2, 3]),
    _one("concat", [X, (2, 4)], lambda a, b: torch.cat([a, b]), 0),
    _one("split", [X], lambda x: x.split([1, 3], 1), [1, 3], -1),
    _one("slice", [X], lambda x: x.flip(0)[::2, 1:-1], [-1, 1], [-(2**63), -1], [0, 1], [-2, 1]),
    _one("pad", [X], lambda x: F.pad(x, (-1, 2, 1, 0), value=1), [1, -1, 0, 2], 1),
    _one("pad", [X], lambda x: x[:, [2, 1, 0, 1, 2, 3, 2]], [0, 2, 0, 1], None, "reflect"),
    _one("pad", [X], lambda x: x[:, [2, 3, 2, 1, 0]], [0, -2, 0, 3], None, "reflect"),
    _one("pad", [X], lambda x: x[:, [0, 0, 1, 2]], [0, 1, 0, -1], None, "edge"),
    _one("pad", [X], lambda x: x[:, [1, 2, 3, 1, 2]], [0, -1, 0, 2], None, "wrap"),
    _one("trilu", [X], lambda x: x.tril(1), 1, False),
    _one("depth_to_space", [IMAGE], lambda x: F.pixel_shuffle(x, 2), 2, "CRD"),
    _one("space_to_depth", [(ROWS, 1, 4, 6)], lambda x: F.pixel_unshuffle(x, 2).reshape(-1, 4, 2, 3), 2),
    _one("gather", [X, _indices(4, 2, 3)], lambda x, i: x[:, i], -1),
    _one("gather_elements", [X, _indices(4, ROWS, 6)], lambda x, i: x.gather(1, i), 1),
    _one("gather_nd", [(4, 4, 3), _indices(4, ROWS, 2)], lambda x, i: x[i[:, 0], i[:, 1]]),
    _one("scatter_elements", [X, _indices(4, ROWS, 2), (ROWS, 2)], lambda x, i, y: x.scatter(1, i, y), 1),
    _one("scatter_nd", [(4, ROWS), _indices(4, 2, 1), (2, ROWS)], lambda x, i, y: x.index_put((i[:, 0],), y)),
    *_scatter("add", "sum"),
    *_scatter("mul", "prod"),
    *_scatter("max", "amax"),
    *_scatter("min", "amin"),
    _one("non_zero", [X], lambda x: x.nonzero().T),
    _one("compress", [X, _flags(ROWS)], lambda x, flags: x[flags], 0),
    _one("gemm", [X, (3, 4), (3,)], lambda a, b, c: a @ b.T * 2 + c * 3, 2.0, 3.0, False, True),
    _one("det", [(ROWS, 3, 3)], torch.det),
    _one("dft", [(2, 3, 6, 2)], lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x)))),
    _one("dft", [(6, 2, 1)], lambda x: torch.view_as_real(torch.fft.rfft(x[..., 0], 8, 0)), 8, 0, onesided=True),
    _one("conv", [IMAGE, (6, 2, 2, 3), (6,)], _convolved(F.conv2d, **IN_TORCH), group=2, **WINDOW),
    _one(
        "conv_transpose",
        [IMAGE, (4, 3, 2, 3), (6,)],
        _convolved(F.conv_transpose2d, output_padding=(1, 0), **IN_TORCH),
        group=2,
        output_padding=[1, 0],
        **WINDOW,
    ),
    _one("max_pool", [IMAGE], lambda x: _pooled(x)[0], dilations=[1, 1], **POOL),
    _one("max_pool_with_indices", [IMAGE], _pooled, dilations=[1, 1], **POOL),
    _one("average_pool", [IMAGE], lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), **POOL),
    _one("average_pool", [IMAGE], lambda x: F.avg_pool2d(x, 3, 2, 1, True), count_include_pad=True, **POOL),
    _one("global_average_pool", [IMAGE], lambda x: x.mean((2, 3), keepdim=True)),
    _one("resize", [IMAGE], lambda x: x.repeat_interleave(2, 3), scales=[1.0, 1.0, 1.0, 2.0]),
    _one("grid_sample", [IMAGE, (ROWS, 3, 3, 2)], lambda x, grid: F.grid_sample(x, grid, align_corners=False)),
    _one("roi_align", [(2, 4, 6, 5), (ROWS, 4), _indices(2, ROWS)], _aligned, 2, 3, 2),
    _one("max_roi_pool", [(2, 4, 6, 5), _regions], _region_maxima, [2, 4]),
    _one("deform_conv", [IMAGE, (3, 4, 2, 2), (ROWS, 8, 4, 5), (3,)], _deformed, None, [1, 1], [0] * 4, [1, 1]),
    _one("col2im", [(ROWS, 8, 12)], _folded, [5, 4], [2, 2], **WINDOW),
    _one("batch_normalization", [IMAGE, *[CHANNELS] * 4], lambda x, w, b, m, v: F.batch_norm(x, m, v, w, b), low=0.5),
    _one("instance_normalization", [IMAGE, CHANNELS, CHANNELS], lambda x, w, b: F.group_norm(x, 4, w, b)),
    _one("group_normalization", [IMAGE, CHANNELS, CHANNELS], lambda x, w, b: F.group_norm(x, 2, w, b), 2),
    _one("layer_normalization", [X, (4,), (4,)], lambda x, w, b: F.layer_norm(x, [4], w, b)),
    _one("rms_normalization", [X, (4,)], lambda x, w: F.rms_norm(x, [4], w, 1e-5)),
    _one(
        "attention", HEADS, lambda *x: F.scaled_dot_product_attention(*x, is_causal=True, enable_gqa=True), None, True
    ),
    _one(
        "attention",
        [*HEADS, _flags(3, 1)],
        lambda *x: F.scaled_dot_product_attention(*x, scale=0.3, enable_gqa=True),
        scale=0.3,
    ),
    _recurrent("rnn", 1, [0]),
    _recurrent("gru", 3, [1, 0, 2], linear_before_reset=True),
    _recurrent("lstm", 4, [0, 2, 3, 1]),
]
