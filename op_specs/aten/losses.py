"""Loss functions."""

from math import inf, pi

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import cfloat, clong, constant, is_floating, promote_types, reduction, result_type, wide_type
from popgen.operatorfactory import op

from .floats import as_float
from .normalisation import widened
from .tensors import along, full, full_like, positions, with_rank


def reduced(loss: Tensor, mode: int) -> Tensor:
    if is_floating(loss):
        return op.identity_loss(loss, reduction(mode))
    require(reduction(mode) != "mean", "the mean needs a floating-point loss")
    return loss if mode == 0 else op.reduce_sum(op.cast(loss, DType.int64), list(range(loss.rank)), keepdims=False)


def row_sums(x: Tensor) -> Tensor:
    return op.reduce_sum(x, [-1], keepdims=False)


def times(x: Tensor, weight: Tensor | None) -> Tensor:
    return x if weight is None else x * weight


def x_log_x(x: Tensor) -> Tensor:
    return x * op.log(op.where(x == 0, 1, x))


# Regression


def huber(x: Tensor, target: Tensor, delta: float) -> Tensor:
    error = op.abs(x - target)
    return op.where(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta))


expand("l1_loss", lambda x, target, mode: reduced(op.abs(x - target), mode), promote="same", widen=True)
expand("mse_loss", lambda x, y, mode: reduced((x - y) * (x - y), mode), promote="same", widen=True)


@spec("huber_loss")
def huber_loss(x, target, mode, delta):
    wide = wide_type(result_type([x, target]))
    return op.cast(reduced(huber(op.cast(x, wide), op.cast(target, wide), delta), mode), x.dtype)


@spec("smooth_l1_loss", promote="same", widen=True)
def smooth_l1_loss(x, target, mode, beta):
    require(beta >= 0, "beta cannot be negative")
    return reduced(huber(x, target, beta) / beta if beta > 0 else op.abs(x - target), mode)


@spec("poisson_nll_loss", promote="same", widen=True)
def poisson_nll_loss(x, target, log_input, with_stirling, eps, mode):
    x, target, product = as_float(x), as_float(target), as_float(target * x)
    loss = op.exp(x) - product if log_input else x - target * op.log(x + eps)
    if with_stirling:
        count = op.max(target, 1)
        loss = loss + op.where(target <= 1, 0, count * op.log(count) - count + 0.5 * op.log(2 * pi * count))
    return reduced(loss, mode)


# Probabilities


@spec("kl_div", promote="same", widen=True)
def kl_div(x, target, mode, log_target):
    return reduced(op.exp(target) * (target - x) if log_target else x_log_x(target) - target * x, mode)


@spec("binary_cross_entropy", promote="same", operands=["self", "target"], widen=True)
def binary_cross_entropy(p, target, weight, mode):
    loss = (target - 1) * op.max(op.log1p(-p), -100) - target * op.max(op.log(p), -100)
    return reduced(loss if weight is None else loss * op.cast(weight, loss.dtype), mode)


def rounded(x: Tensor, dtype: DType) -> Tensor:
    return op.cast(op.cast(x, dtype), x.dtype)


@spec("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(x, target, weight, positive_weight, mode):
    """The two terms may cancel, so it shows that PyTorch rounds each step. The result has the target's dtype."""
    require(is_floating(x) and is_floating(target), "the input and the target must be floating point")
    own, dtype, wide = x.dtype, target.dtype, wide_type(promote_types(x.dtype, target.dtype))
    x, target = op.cast(x, wide), op.cast(target, wide)
    surprise = rounded(op.softplus(-x), own)
    if positive_weight is not None:
        mixed = result_type([positive_weight, op.cast(target, dtype)])
        emphasis = rounded(op.cast(positive_weight - 1, wide) * target, mixed) + 1
        surprise = rounded(surprise * rounded(emphasis, mixed), own)
    loss = rounded(rounded(rounded(1 - target, dtype) * x, dtype) + surprise, dtype)
    return op.cast(reduced(loss if weight is None else rounded(loss * op.cast(weight, wide), dtype), mode), dtype)


# Classes, which lie along axis 1, or along the only axis


def class_axis(x: Tensor) -> int:
    require(x.rank > 0, "the input needs an axis of classes")
    return min(x.rank - 1, 1)


def counted_classes(x: Tensor, target: Tensor, ignored: Size) -> tuple[Tensor, Tensor]:
    """Which targets count, and their classes. A negative class would count from the end, so it goes out of range."""
    axis = class_axis(x)
    target = op.cast(target, DType.int64)
    if x.rank == 1:
        target = op.reshape(target, [])
    counted = target != ignored
    return counted, op.where(counted, op.where(target < 0, x.shape[axis], target), 0)


def negative_likelihood(x: Tensor, target: Tensor, weight: Tensor | None, ignored: Size) -> tuple[Tensor, Tensor]:
    """The loss of each target, and the sum of their weights."""
    axis = class_axis(x)
    counted, classes = counted_classes(x, target, ignored)
    loss = -op.squeeze(op.gather_elements(x, op.unsqueeze(classes, [axis]), axis=axis), [axis])
    shares = op.cast(counted, x.dtype)
    if weight is not None:
        shares = op.where(counted, op.gather(weight, classes), 0)
        loss = loss * shares
    return op.where(counted, loss, 0), reduced(shares, 2)


def weighted_mean(loss: Tensor, total: Tensor, mode: int) -> Tensor:
    return reduced(loss, 2) / total if reduction(mode) == "mean" else reduced(loss, mode)


@spec("nll_loss", "nll_loss2d", "nll_loss_nd", promote="same", operands=["self", "weight"], widen=True)
def nll_loss(x, target, weight, mode, ignored):
    loss, total = negative_likelihood(x, target, weight, ignored)
    return weighted_mean(loss, total, mode)


@spec("nll_loss_forward", "nll_loss2d_forward", promote="same", operands=["self", "weight"], widen=True)
def nll_loss_forward(x, target, weight, mode, ignored):
    loss, total = negative_likelihood(x, target, weight, ignored)
    return weighted_mean(loss, total, mode), total * 0 if mode == 0 and x.rank > 1 else total


def soft_cross_entropy(logs: Tensor, target: Tensor, weight: Tensor | None, mode: int, smoothing: float) -> Tensor:
    axis = class_axis(logs)
    if smoothing > 0:
        target = target * (1 - smoothing) + constant(smoothing, logs.dtype) / logs.shape[axis]
    terms = logs * target if weight is None else logs * target * along(weight, axis, logs.rank)
    return reduced(-op.reduce_sum(terms, [axis], keepdims=False), mode)


def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, mode: int, ignored: Size, smoothing: float
) -> Tensor:
    require(0 <= smoothing <= 1, "label smoothing must be between 0 and 1")
    axis, dtype = class_axis(x), x.dtype
    if is_floating(target):
        dtype = result_type([x, target, weight])
    logs = op.log_softmax(op.cast(x, wide_type(dtype)), axis)
    weights = None if weight is None else op.cast(weight, logs.dtype)
    if is_floating(target):
        return op.cast(soft_cross_entropy(logs, op.cast(target, logs.dtype), weights, mode, smoothing), dtype)
    loss, total = negative_likelihood(logs, target, weights, ignored)
    if smoothing > 0:
        spread = op.reduce_mean(
            logs if weights is None else logs * along(weights, axis, x.rank), [axis], keepdims=False
        )
        loss = loss * (1 - smoothing) - op.where(counted_classes(x, target, ignored)[0], spread, 0) * smoothing
    return op.cast(weighted_mean(loss, total, mode), dtype)


expand(
    "cross_entropy_loss",
    lambda x, y, weight, mode, ignored, smoothing: cross_entropy(x, y, weight, mode, ignored, smoothing),
)

# `linear_cross_entropy` registers these when it first works in chunks, which save memory but change no result.
CHUNKED = "torch_nn::_linear_cross_entropy_batch_chunked"
TENSORS = "Tensor input, Tensor linear_weight, Tensor target, Tensor? linear_bias, Tensor? weight"
CHUNKS = "SymInt batch_chunk_size, str acc_policy, ScalarType acc_dtype"


@spec(f"{CHUNKED}_no_reduction", schema=f"({TENSORS}, SymInt ignore_index, {CHUNKS}) -> Tensor")
def linear_cross_entropies(x, w, target, bias, weight, ignored, chunk, policy, sum_type):
    return cross_entropy(op.gemm(x, w, bias, transB=True), target, weight, 0, ignored, 0.0)


@spec(
    CHUNKED,
    schema=f"({TENSORS}, str reduction, SymInt ignore_index, float label_smoothing, {CHUNKS}, bool allow_retain_graph, "
    "bool compute_input_grad, bool compute_linear_weight_grad, bool compute_linear_bias_grad) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
)
def linear_cross_entropy(
    x, w, target, bias, weight, how, ignored, smoothing, chunk, policy, sum_type, retain, dx, dw, db
):
    require(not (dx or dw or db), "the gradients that it computes ahead are not lowered; leave out `options`")
    mode = ["none", "mean", "sum"].index(how)
    loss = cross_entropy(op.gemm(x, w, bias, transB=True), target, weight, mode, ignored, smoothing)
    return loss, full([0, 0], 0, x.dtype), full([0, 0], 0, x.dtype), full([0], 0, x.dtype)


# Margins


@spec("soft_margin_loss")
def soft_margin_loss(x, target, mode):
    exponent = -widened(x) * op.cast(target, wide_type(x.dtype))
    loss = op.log1p(op.exp(exponent))
    if x.dtype == DType.float16:
        # PyTorch takes the exponential in float16, where it overflows from here on.
        loss = op.where(exponent >= 11.08984375, inf, loss)
    return op.cast(reduced(loss, mode), x.dtype)


def hinged(x: Tensor) -> Tensor:
    """Unlike `relu`, it drops a NaN."""
    return op.where(x > 0, x, 0)


@spec("margin_ranking_loss", promote="same", widen=True)
def margin_ranking_loss(a, b, target, margin, mode):
    return reduced(op.max(as_float(-target * (a - b)) + margin, 0), mode)


@spec("hinge_embedding_loss", promote="float", operands=["self"], widen=True)
def hinge_embedding_loss(x, target, margin, mode):
    sign = op.cast(target, x.dtype)
    return reduced(op.where(sign != 1, op.max(margin - x, 0), 0) + op.where(sign != -1, x, 0), mode)


@spec("cosine_embedding_loss", promote="same", operands=["input1", "input2"], widen=True)
def cosine_embedding_loss(a, b, target, margin, mode):
    ab, aa, bb = [row_sums(as_float(products)) for products in [a * b, a * a, b * b]]
    cosine = ab / op.sqrt((aa + 1e-12) * (bb + 1e-12))
    sign = op.cast(target, cosine.dtype)
    return reduced(op.where(sign == 1, 1 - cosine, op.where(sign == -1, op.max(cosine - margin, 0), 0)), mode)


@spec("multi_margin_loss", promote="same", operands=["self", "weight"], widen=True)
def multi_margin_loss(x, target, p, margin, weight, mode):
    require(clong(p) in [1, 2], "p must be 1 or 2")
    scores = with_rank(x, 2)
    classes = op.reshape(target, [scores.shape[0], 1])
    hinge = hinged(cfloat(margin) - op.gather_elements(scores, classes, axis=1) + scores)
    terms = op.where(positions(scores, 1) == classes, 0, hinge if clong(p) == 1 else hinge * hinge)
    if weight is not None:
        terms = terms * op.gather(with_rank(weight, 1), classes)
    return reduced(op.reshape(row_sums(terms) / scores.shape[1], target.shape), mode)


@spec("multilabel_margin_loss_forward", promote="same", operands=["self"], widen=True)
def multilabel_margin_loss(x, target, mode):
    """Each row of `target` lists classes, up to its first negative entry."""
    scores, labels = with_rank(x, 2), with_rank(target, 2)
    listed = op.cum_sum(op.cast(labels < 0, DType.int64), 1) == 0
    labels = op.where(listed, labels, 0)
    marks = op.cast(listed, x.dtype)
    is_target = op.scatter_elements(full_like(scores, 0), labels, marks, axis=1, reduction="add") > 0
    hinge = hinged(1 - op.unsqueeze(op.gather_elements(scores, labels, axis=1), [2]) + op.unsqueeze(scores, [1]))
    terms = op.where(op.unsqueeze(listed, [2]) & ~op.unsqueeze(is_target, [1]), hinge, 0)
    loss = op.reshape(row_sums(row_sums(terms)) / scores.shape[1], x.shape[:-1])
    return reduced(loss, mode), op.reshape(op.cast(is_target, x.dtype), target.shape)
