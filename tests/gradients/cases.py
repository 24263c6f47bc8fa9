"""Functions with their operands, which together reach every gradient rule."""

import importlib

import torch
from torch import linalg
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from popgen.generated import op
from popgen.ir.backend import load_table
from popgen.ir.dtypes import DType
from tests.gradients.autograd import N, among, between, coarse, normal
from tests.vision_operators import regions, vision


def each(*functions):
    return lambda *xs: [function(*xs) for function in functions]


def named(owner, names):
    return each(*(getattr(owner, name) for name in names.split()))


def complex_normal(*shape):
    return shape, lambda sizes: torch.randn(sizes, dtype=torch.complex64)


def positive_definite(a):
    return a @ a.mH + torch.eye(a.shape[-1])


def ladder(*shape):
    """Matrices of full rank whose first column is already that of a triangle."""
    return shape, lambda sizes: torch.randn(sizes).triu() + torch.eye(*sizes[-2:]) * 4


def symmetric(*shape):
    return shape, lambda sizes: positive_definite(torch.randn(sizes))


def singular_projections(a):
    """Products in which the signs of singular vectors cancel."""
    u, values, vh = linalg.svd(a)
    return values, u[:, :2] @ vh[:2], u[:, :1] @ u[:, :1].mH, vh[1:2].mH @ vh[1:2]


def eigenspaces(a):
    values, vectors = linalg.eigh(a, "U")
    return values, vectors[..., :1] @ vectors[..., :1].mH


def lowered(name):
    """The lowering of an operator that only some releases of torch have, with its own gradient."""

    def build(ir, *operands):
        row = load_table()[name]
        ir.differentiating = True
        return getattr(importlib.import_module(row.module), row.function)(ir, *operands)

    return build


def polar_factors(a):
    u, values, vh = linalg.svd(a, False)
    return torch.cat([u @ vh, vh.mH * values @ vh])


def hermitian_root(a):
    values, vectors = linalg.eigh(a)
    return vectors * values.sqrt() @ vectors.mH


def region_pools(x, rois):
    aligned = [vision.roi_align(x, rois, 0.7, 2, 3, ratio, bool(ratio)) for ratio in (0, 2)]
    pooled = [vision.roi_pool(x, rois, 0.7, 2, 3), vision.ps_roi_pool(x, rois, 0.7, 2, 3)]
    return aligned, pooled, vision.ps_roi_align(x, rois, 0.7, 2, 3, 0)


def deformable(x, w, offset, mask, b):
    return [vision.deform_conv2d(x, w, offset, mask, b, 2, 1, 1, 0, 1, 2, 2, 3, masked) for masked in (False, True)]


def recurrent(kind, gates, packed=False):
    """Two directions, with all weights and first states as operands."""

    def layer(x, first, w, r, b):
        weights = [one for d in (0, 1) for one in (w[d], r[d], b[d], b[d] * 2)]
        state = (first, first * 2) if kind is torch.lstm else first
        if not packed:
            return kind(x, state, weights, True, 1, 0.0, False, True, False)
        data = pack_padded_sequence(x, torch.tensor([4, 2, 1]))
        return kind(data.data, data.batch_sizes, state, weights, True, 1, 0.0, False, True)

    weights = normal(2, 2 * gates, 5), normal(2, 2 * gates, 2), normal(2, 2 * gates)
    return layer, normal(4 if packed else N, 3, 5), normal(2, 3, 2), *weights


def sampling(*modes):
    return each(
        *(
            lambda x, grid, mode=mode, padding=padding, corners=corners: F.grid_sample(x, grid, mode, padding, corners)
            for mode in modes
            for padding in ("zeros", "border", "reflection")
            for corners in (False, True)
        )
    )


def written(x, index, values):
    y = x.clone()
    y[index] = values
    return y, x.index_put((index,), values, accumulate=True)


def scatter_reductions(x, index, values):
    kinds = [(how, own) for how in ("sum", "mean", "prod", "amax", "amin") for own in (True, False)]
    return [x.scatter_reduce(0, index, values, how, include_self=own) for how, own in kinds]


def norms(x):
    return [linalg.vector_norm(x, p, -1) for p in (0, 0.5, 1, 2, 3, torch.inf, -torch.inf)]


def ctc(logs, labels):
    return F.ctc_loss(logs, labels, torch.tensor([6, 4]), torch.tensor([2, 1]))


def bags(weight, index):
    return [F.embedding_bag(index, weight, mode=mode, padding_idx=1) for mode in ("sum", "mean", "max")]


def resizings(x):
    return [
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, scale_factor=2, mode="bilinear"),
        F.interpolate(x, size=(3, 9), mode="bilinear", align_corners=True),
        F.interpolate(x, size=(9, 3), mode="bicubic"),
        F.interpolate(x, size=(3, 3), mode="bilinear", antialias=True),
    ]


def fourier(x):
    spectra = [torch.fft.rfft(x), torch.fft.fft(x, 3, 0), torch.fft.ifft(x, 9), torch.fft.rfft(x, 8, 0)]
    return spectra, torch.fft.irfft(spectra[0])


def chosen(x):
    return torch.cond(x.sum() > 0, lambda x: x.sin() * x, lambda x: x.exp(), (x,))


def repeated(x, w):
    return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, (x * w).sin()), (torch.tensor(0), x))[1]


UNARY = "exp expm1 log log1p sqrt reciprocal sin cos tan sinh cosh tanh asin acos atan asinh atanh erf sigmoid neg"
ACTIVATIONS = "relu leaky_relu elu celu selu hardsigmoid hardswish softplus mish gelu silu hardtanh relu6 logsigmoid"
BOUNDS = [-7.0, -3.0, -1.0, 0.0, 0.5, 1.0, 3.0, 6.0, 7.0]
CERTAIN = [0.0, 0.25, 1.0]

FUNCTIONS = {
    **{
        f"the gradients of a convolution as an operator, transposed={transposed}": (
            lambda grad, x, w, transposed=transposed: torch.ops.aten.convolution_backward(
                grad, x, w, None, [1], [1], [1], transposed, [0], 1, [True, True, False]
            )[:2],
            normal(1, 2, 5),
            normal(1, 2, 5),
            normal(2, 2, 3),
        )
        for transposed in (False, True)
    },
    "the gradient of an embedding as an operator": (
        lambda grad: torch.ops.aten.embedding_dense_backward(grad, torch.tensor([0, 2, 2]), 4, -1, False),
        normal(3, 2),
    ),
    "smooth functions": (each(named(torch, UNARY), lambda x: (x + 1).acosh()), between(0.1, 0.9, N, 3)),
    "steps": (lambda x: [x * step for step in named(torch, "sign floor ceil round abs")(x)], coarse(N, 5)),
    "activations at their kinks": (named(F, ACTIVATIONS), among(BOUNDS, N, 9)),
    "activations with arguments": (
        lambda x, slope: (F.prelu(x, slope), F.gelu(x, approximate="tanh"), x.softmax(0), x.log_softmax(1)),
        coarse(N, 3),
        normal(3),
    ),
    "broadcasting": (named(torch, "add sub mul div pow remainder fmod"), between(1, 3, N, 1, 3), between(1, 2, 2, 1)),
    "powers of zero": (torch.pow, among([0.0, 2.0], N, 4), among([0.0, 1.0, 2.0], N, 4)),
    "ties": (named(torch, "maximum minimum clamp_min clamp_max atan2 logaddexp nextafter"), coarse(N, 9), coarse(9)),
    "ties with one bound": (
        lambda x, y: (x.clamp(min=y), x.clip(max=y), x.fmax(y), x.fmin(y)),
        coarse(N, 9),
        coarse(9),
    ),
    "ties with numbers": (
        lambda x: (
            *(x.clamp(-1, 0.5), x.clip(max=1), x.clamp_min(0), x.clamp_max(0), (x + 1).clamp_(0, 1)),
            x.maximum(torch.tensor(0.5)),
            x.minimum(torch.tensor(0.5)),
            x.logaddexp(torch.tensor(0.5)),
        ),
        coarse(N, 9),
    ),
    "crossing bounds": (torch.clamp, coarse(N, 99), coarse(99), coarse(N, 99)),
    "formulas at their seams": (named(torch.special, "i0e i1e erfcx log_ndtr"), among([-8.0, 0.0, 2.0, 8.0], N, 3)),
    "formula that is not picked": (lambda x: (torch.special.erfcx(x), x.sinc()), among([0.0, 0.5, 30.0], N, 3)),
    "hypotenuse": (torch.hypot, among([1.0, -2.0], N, 3), among([0.0, 2.0], 3)),
    "complex": (
        lambda z, w: (
            z * w.conj(),
            z / w,
            z.abs(),
            z.exp(),
            z.real * w.imag,
            z @ w.T,
            torch.view_as_complex(torch.view_as_real(z).flip(-1)),
        ),
        complex_normal(N, 3),
        complex_normal(N, 3),
    ),
    "polar": (lambda r, a: (torch.polar(r, a), torch.complex(r, a)), among([0.0, 1.5], N, 3), normal(3)),
    "casts": (lambda x: (x.double().square(), x.long() * x), normal(N, 3)),
    "views": (
        lambda x: (
            x.T,
            x.flatten(),
            x[None].expand(2, -1, -1),
            x[1:, ::2],
            x.flip(0),
            x.repeat(2, 3),
            x.tril(1),
            x[:, :1].squeeze(1),
        ),
        normal(N, 5),
    ),
    "joins": (lambda x, y: (torch.cat([x, y, x]), x.split([1, 2], 1)[1]), normal(N, 3), normal(2, 3)),
    "pads": (
        lambda x: [F.pad(x, (2, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")],
        normal(2, N),
    ),
    "pixel shuffle": (lambda x: F.pixel_shuffle(x, 2), normal(N, 8, 2, 3)),
    "reads": (
        lambda x, i: (x[i], x.gather(0, i), x[i, i], x[x > 0], x.index_select(1, i[0]), x.topk(2, 1), x.sort(0)),
        normal(N, 4),
        among([0, 1, 3], 3, 4),
    ),
    "writes": (lambda x, values: written(x, torch.tensor([2, 0]), values), normal(N, 3), normal(2, 3)),
    "strided write to nothing": (lambda x: x.as_strided_scatter(x, [0], [1]), normal(0)),
    "fill of repeated places": (lambda x, i, v: x.index_fill(0, i, v), normal(N, 3), among([0, 2], 4), normal()),
    "scatter reductions": (scatter_reductions, coarse(N, 5), among([0, 1, 3], 6, 5), coarse(6, 5)),
    "index reductions": (
        lambda x, i, v: [x.index_reduce(1, i, v, how, include_self=False) for how in ("amax", "prod", "mean")],
        coarse(N, 3),
        among([0, 2], 5),
        coarse(N, 5),
    ),
    "segments": (
        lambda x: torch.segment_reduce(x, "max", lengths=torch.tensor([2, 0, 4]), initial=1),
        coarse(6, 9),
    ),
    "embedding": (
        lambda w, i: (F.embedding(i, w, padding_idx=1), F.embedding(i, w, scale_grad_by_freq=True)),
        normal(5, 3),
        among([0, 1, 4], N, 2),
    ),
    "embedding bags": (bags, coarse(5, 6), among([0, 1, 2, 4], N, 3)),
    "reductions": (
        lambda x: [
            f(x, 1) for f in (torch.sum, torch.mean, torch.prod, torch.amax, torch.amin, torch.max, torch.logsumexp)
        ],
        coarse(5, N, 3),
    ),
    "median of equals": (named(torch, "median nanmedian"), coarse(N, 9)),
    "scans": (lambda x: (x.cumsum(0), x.cumprod(0), x.cummax(0), x.logcumsumexp(1)), coarse(N, 5)),
    "deviation of equals": (lambda x: (x.std(1), x.var(1)), among([1.0, 2.0], N, 2)),
    "norms at zero": (norms, among([0.0, 0.0, -1.0, 1.0, 2.0], N, 5, 2)),
    "distances between equal points": (
        lambda x: [(torch.cdist(x, x[None], p), F.pdist(x, p)) for p in (0.5, 1.0, 2.0, 3.0, torch.inf)],
        among([0.0, 1.0], N, 2),
    ),
    "products": (lambda a, b, v: (a @ b, a @ v, v @ b, v @ v, a @ a.mT), normal(2, N, 3), normal(3, 5), normal(3)),
    "linear": (
        lambda x, w, b: (F.linear(x, w, b), b.addmm(x, w.T, beta=2, alpha=3)),
        normal(N, 3),
        normal(5, 3),
        normal(5),
    ),
    "cholesky": (lambda a: (linalg.cholesky(a), linalg.cholesky(a, upper=True)), symmetric(N, 3, 3)),
    "cholesky solutions": (
        lambda u, b: (b.cholesky_solve(u, True), b.cholesky_solve(u.mT), u.cholesky_inverse(True)),
        ladder(2, 3, 3),
        normal(3, N),
    ),
    "solutions": (lambda a, b: (linalg.solve(a, b), a.det(), a.inverse()), symmetric(N, 3, 3), normal(N, 3, 2)),
    "eigenvalues": (linalg.eigvalsh, symmetric(N, 3, 3)),
    "singular values": (each(linalg.svdvals, linalg.pinv, lambda a: linalg.svdvals(a.T)), normal(N, 5)),
    "singular vectors": (each(singular_projections, lambda a: singular_projections(a[:3, :3])), normal(N, 5)),
    "complex singular vectors": (
        each(singular_projections, lambda a: singular_projections(a[:3])),
        complex_normal(N, 5),
    ),
    "equal values without their vectors": (
        lambda a: (linalg.svd(a * torch.eye(3)).S.sum(), linalg.eigh(a * torch.eye(3)).eigenvalues.sum()),
        among([2.0], N, 3, 3),
    ),
    "eigenvectors": (eigenspaces, normal(N, 4, 4)),
    "complex eigenvectors": (eigenspaces, complex_normal(N, 3, 3)),
    "region pools": (region_pools, coarse(2, 12, N, 6), ((N, 5), lambda sizes: regions(sizes[0]))),
    "deformable convolution": (
        deformable,
        normal(N, 6, 5, 4),
        normal(4, 3, 3, 2),
        coarse(N, 36, 3, 2),
        normal(N, 18, 3, 2),
        normal(4),
    ),
    "matrix norms at zero": (lambda a: [linalg.matrix_norm(a, p) for p in ("nuc", 2, -2, 1)], among([0.0], N, 5)),
    "qr of a triangle": (lambda a: (linalg.qr(a), linalg.qr(a[:, :, :2]), linalg.qr(a, "complete")), ladder(N, 3, 4)),
    "complex qr": (linalg.qr, complex_normal(N, 5)),
    "fourier": (fourier, normal(N, 6)),
    "normalisations": (
        lambda x, w, b: (
            F.group_norm(x, 2, w, b),
            F.instance_norm(x, weight=w, bias=b),
            F.batch_norm(x, None, None, w, b, True),
        ),
        normal(N, 4, 3),
        normal(4),
        normal(4),
    ),
    "layer norms": (
        lambda x, w, b: (
            torch.native_layer_norm(x, [5], w, b, 1e-5),
            F.rms_norm(x, [5], w),
            F.batch_norm(x, torch.ones(5), torch.ones(5) * 2, w, b),
        ),
        normal(N, 5),
        normal(5),
        normal(5),
    ),
    "attention": (
        lambda q, k, v, mask: (
            F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True),
            F.scaled_dot_product_attention(q[:, :2], k, v, is_causal=True, scale=0.3),
            F.scaled_dot_product_attention(q[:, :2], k, v, mask > 1),
        ),
        normal(2, 4, N, 3),
        normal(2, 2, 5, 3),
        normal(2, 2, 5, 3),
        normal(N, 5),
    ),
    "convolution": (
        lambda x, w, b: (F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2), F.conv2d(x, w, None, 3, 0, 1, 2)),
        normal(N, 4, 8, N),
        normal(6, 2, 3, 2),
        normal(6),
    ),
    "transposed convolution": (
        lambda x, w, b: (F.conv_transpose1d(x, w, b, 2, 1, 1, 2), F.conv_transpose1d(x, w, b, 1, 0, 2, 2, 3)),
        normal(2, 4, N),
        normal(4, 3, 3),
        normal(6),
    ),
    "mode": (lambda x: (x.mode(1)[0], x[0, 0].mode()[0]), coarse(N, 12)),
    "max pools at ties": (
        lambda x: (F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.adaptive_max_pool2d(x, 1), F.adaptive_max_pool2d(x, 3)),
        coarse(2, 3, N, 6),
    ),
    "average pools": (
        lambda x: (
            [F.avg_pool2d(x, 3, 2, 1, up, all) for up in (False, True) for all in (False, True)]
            + [F.adaptive_avg_pool2d(x, 1)]
        ),
        normal(2, 3, N, 6),
    ),
    "folding": (lambda x: F.fold(x, (4, 5), (2, 3), 1, 1, 2), normal(N, 12, 9)),
    "resizing": (resizings, normal(2, 2, N, 5)),
    "grid sampling": (sampling("bilinear", "nearest", "bicubic"), normal(2, 2, N, 5), between(-2, 2, 2, 3, 4, 2)),
    "grid sampling at ties": (sampling("bilinear", "nearest"), normal(1, 1, 5, 20), coarse(1, 9, N, 2)),
    "volume sampling": (sampling("bilinear"), normal(N, 2, 3, 1, 5), between(-2, 2, N, 3, 2, 2, 3)),
    "lstm": recurrent(torch.lstm, 4),
    "gru": recurrent(torch.gru, 3),
    "rnn": recurrent(torch.rnn_tanh, 1),
    "packed lstm": recurrent(torch.lstm, 4, packed=True),
    "packed gru": recurrent(torch.gru, 3, packed=True),
    "packed rnn": recurrent(torch.rnn_relu, 1, packed=True),
    "losses": (
        lambda x, y: (F.cross_entropy(x, y, ignore_index=1), F.multi_margin_loss(x, y), F.mse_loss(x, x.flip(0))),
        coarse(N, 5),
        among([0, 1, 3, 4], N),
    ),
    "certain predictions": (lambda p: F.binary_cross_entropy(p, torch.ones_like(p) / 2), among(CERTAIN, N, 3)),
    "ctc": (ctc, between(-3, -1, 6, 2, 4), among([1, 2, 3], 2, 2)),
    "loop": (repeated, normal(N, 3), normal(3)),
    "branches": (each(chosen, lambda x: chosen(-x)), normal(N, 3)),
}

# What no aten operator becomes, or not with these attributes.
OPERATORS = {
    "det": (op.det, torch.det, normal(2, 3, 3)),
    "polar factors": (
        lambda ir, a: op.concat(ir, list(lowered("aten::linalg_polar.default")(ir, a)), 0),
        polar_factors,
        normal(5, 3),
    ),
    "hermitian root": (lowered("aten::linalg_matrix_sqrth.default"), hermitian_root, symmetric(4, 4)),
    "softsign": (op.softsign, F.softsign, coarse(5)),
    "max": (op.max, torch.maximum, coarse(4, 9), coarse(9)),
    "min": (op.min, torch.minimum, coarse(4, 9), coarse(9)),
    "l2": (lambda ir, x: op.reduce_l2(ir, x, [1], False), lambda x: x.norm(dim=1), among([0.0, 1.0], 9, 2)),
    "gemm": (
        lambda ir, a, b, c: op.gemm(ir, a, b, c, 2.0, 3.0, True, True),
        lambda a, b, c: 2 * a.T @ b.T + 3 * c,
        normal(3, 2),
        normal(4, 3),
        normal(4),
    ),
    "space to depth": (
        lambda ir, x: op.space_to_depth(ir, x, 2),
        lambda x: F.pixel_unshuffle(x, 2),
        normal(2, 1, 4, 6),
    ),
    "depth to space": (
        lambda ir, x: op.depth_to_space(ir, x, 2, "CRD"),
        lambda x: F.pixel_shuffle(x, 2),
        normal(2, 8, 2, 3),
    ),
    "compress": (
        lambda ir, x: op.compress(ir, x, ir.constant([True, False, True], DType.bool, [3]), 1),
        lambda x: x[:, ::2],
        normal(2, 3),
    ),
    "max pool with indices": (
        lambda ir, x: op.max_pool_with_indices(ir, x, [2], [1], [0, 0], [2])[0],
        lambda x: F.max_pool1d(x, 2, 1, 0, 2),
        coarse(2, 3, 7),
    ),
    "pad with a value": (
        lambda ir, x, value: op.pad(ir, x, [1, 2], value),
        lambda x, value: torch.cat([value[None], x, value.expand(2)]),
        normal(3),
        normal(),
    ),
    "sum": (lambda ir, *xs: op.variadic_sum(ir, list(xs)), torch.add, normal(2, 3), normal(3)),
    "mean": (lambda ir, *xs: op.variadic_mean(ir, list(xs)), lambda a, b: (a + b) / 2, normal(2, 3), normal(3)),
    "greatest": (lambda ir, *xs: op.variadic_max(ir, list(xs)), torch.maximum, coarse(4, 9), coarse(9)),
    "least": (lambda ir, *xs: op.variadic_min(ir, list(xs)), torch.minimum, coarse(4, 9), coarse(9)),
    "tile": (
        lambda ir, x: op.checked_tile(ir, x, ir.constant([2, 3], DType.int64, [2])),
        lambda x: x.repeat(2, 3),
        normal(2, 3),
    ),
}
