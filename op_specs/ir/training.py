"""Rules of the operators that mark a graph for differentiation."""

from popgen.api import require, shape_rule


@shape_rule("identity_loss")
def loss_shape(x, reduction):
    require(reduction in ["none", "mean", "sum"], f"`reduction` is {reduction}, but must be none, mean or sum")
    return x.shape if reduction == "none" else x.shape[:0]
