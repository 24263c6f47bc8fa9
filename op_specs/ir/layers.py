"""Rules of attention and recurrent layers."""

from popgen.api import Size, Tensor, require, shape_rule
from popgen.helpers import possibly

from .checks import require_expands, require_rank, require_shape


@shape_rule("attention")
def attention_shape(q, k, v, attn_mask):
    require_rank(q, 4, "q")
    require_rank(k, 4, "k")
    require_rank(v, 4, "v")
    require_shape(k, [q.shape[0], k.shape[1], k.shape[2], q.shape[3]], "k")
    require_shape(v, k.shape[:3] + v.shape[3:], "v")
    require(possibly(q.shape[1] % k.shape[1] == 0), f"{q.shape[1]} heads cannot share {k.shape[1]} heads of keys")
    if attn_mask is not None:
        require_expands(attn_mask, q.shape[:3] + [k.shape[2]], "attn_mask")
    return q.shape[:3] + v.shape[3:]


def state_shape(x: Tensor, w: Tensor, r: Tensor, gates: int, hidden_size: int, direction: str) -> list[Size]:
    require(direction in ["forward", "reverse", "bidirectional"], f"there is no direction {direction}")
    directions = 2 if direction == "bidirectional" else 1
    require_rank(x, 3, "x")
    require_shape(w, [directions, gates * hidden_size, x.shape[2]], "w")
    require_shape(r, [directions, gates * hidden_size, hidden_size], "r")
    return [directions, x.shape[1], hidden_size]


@shape_rule("rnn")
def rnn_shapes(x, w, r, b, sequence_lens, initial_h, hidden_size, direction):
    state = state_shape(x, w, r, 1, hidden_size, direction)
    return x.shape[:1] + state, state


@shape_rule("gru")
def gru_shapes(x, w, r, b, sequence_lens, initial_h, hidden_size, direction):
    state = state_shape(x, w, r, 3, hidden_size, direction)
    return x.shape[:1] + state, state


@shape_rule("lstm")
def lstm_shapes(x, w, r, b, sequence_lens, initial_h, initial_c, hidden_size, direction):
    state = state_shape(x, w, r, 4, hidden_size, direction)
    return x.shape[:1] + state, state, state
