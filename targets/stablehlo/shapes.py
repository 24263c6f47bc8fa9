"""The shapes of the target's operators. Most are told theirs by the rewrite that builds them."""

from popgen.api import shape_rule

MOVEMENTS = ["hlo_reshape", "hlo_broadcast_in_dim", "hlo_transpose", "hlo_slice", "hlo_concatenate"]
WINDOWS = ["hlo_pad", "hlo_convolution", "hlo_reduce_window", "hlo_dynamic_slice"]

shape_rule("hlo_iota")(lambda shape: shape)
shape_rule(*MOVEMENTS)(lambda x, shape: shape)
shape_rule(*WINDOWS, "hlo_dot_general", "hlo_reduce", "hlo_gather", "hlo_rng")(lambda a, b, shape: shape)
shape_rule("hlo_sort")(lambda keys: (keys.shape, keys.shape, keys.shape))
