# Fused operators of ONNX Runtime's CPU provider.

quick_gelu:
  doc: "`x * sigmoid(alpha * x)`."
  onnx: QuickGelu
  domain: com.microsoft
  versions: [1]
  inputs: {x: T}
  attributes: {alpha: float = 1.702}
  dtypes: {T: [float32]}
  shape: same

fast_gelu:
  doc: GELU in its tanh form.
  onnx: FastGelu
  domain: com.microsoft
  versions: [1]
  inputs: {x: T}
  dtypes: {T: [float32]}
  shape: same

exact_gelu:
  onnx: Gelu
  domain: com.microsoft
  versions: [1]
  inputs: {x: T}
  dtypes: {T: [float32]}
  shape: same

fused_matmul:
  doc: "`alpha * (a @ b)`, on stacks of matrices with equal batch sizes."
  onnx: FusedMatMul
  domain: com.microsoft
  versions: [1]
  inputs: {a: T, b: T}
  attributes: {alpha: float = 1.0}
  dtypes: {T: [float32]}

# The prefix leaves the plain names to a user's specs, which may declare the same kernels.

ort_rotary_embedding:
  doc: Turns pairs of features of `x` [batch, heads, sequence, features] by the rows of the tables that it is told.
  onnx: RotaryEmbedding
  domain: com.microsoft
  versions: [1]
  inputs: {x: T, position_ids: int64, cos: T, sin: T}
  attributes: {interleaved: bool, rotary_embedding_dim: int, num_heads: int}
  dtypes: {T: [float16, float32]}
  shape: same

ort_multi_head_attention:
  doc: The query is [batch, sequence, heads * features]. Keys and values are like it, or have an axis of heads.
  onnx: MultiHeadAttention
  domain: com.microsoft
  versions: [1]
  inputs: {query: T, key: T, value: T, bias: "T?", key_padding_mask: "int32?", attention_bias: "T?"}
  attributes: {num_heads: int, scale: float}
  dtypes: {T: [float32]}

ort_causal_attention:
  doc: >-
    `ort_group_query_attention` before its lengths are worked out. With no `key` and `value`, `query` holds all three.
    `keys` and `values` are the model's own copies of the last two outputs. `tokens` is the mask of a shared cache,
    and `padding` is that mask again, in the one layer that checks it.
  inputs:
    query: T
    key: T?
    value: T?
    past_key: T
    past_value: T
    position_ids: int64?
    cos: T?
    sin: T?
    bias: T?
    keys: T?
    values: T?
    tokens: int64?
    padding: int64?
  attributes: {num_heads: int, scale: float, cap: float, window: int, interleaved: bool}
  outputs: {output: T, present_key: T, present_value: T}
  dtypes: {T: [float16, float32]}

ort_group_query_attention:
  doc: Causal attention that turns queries and keys, and appends keys and values to a cache.
  onnx: GroupQueryAttention
  domain: com.microsoft
  versions: [1]
  inputs:
    query: T
    key: T?
    value: T?
    past_key: T
    past_value: T
    seqlens_k: int32
    total_sequence_length: int32
    cos_cache: T?
    sin_cache: T?
    position_ids: int64?
    attention_bias: T?
    head_sink: T?
    k_scale: float32?
    v_scale: float32?
    q_norm_weight: T?
    k_norm_weight: T?
    query_seqlens: int32?
  attributes:
    num_heads: int
    kv_num_heads: int
    scale: float
    softcap: float
    local_window_size: int
    do_rotary: bool
    rotary_interleaved: bool
  outputs: {output: T, present_key: T, present_value: T}
  dtypes: {T: [float16, float32]}

ort_grouped_product:
  doc: "`product` itself, known to be each run of `rows` times its own one of `matrices`. The runs stop at `ends`."
  inputs: {product: T, rows: T, matrices: T, ends: int64}
  dtypes: {T: [float32]}
  shape: same

ort_mixture_of_experts:
  doc: Each row goes through the `k` experts that have its largest logits. Gates and values alternate in `fc1`.
  onnx: MoE
  domain: com.microsoft
  versions: [1]
  inputs: {x: T, logits: T, fc1: T, fc1_bias: "T?", fc2: T}
  attributes:
    k: int = 1
    normalize_routing_weights: bool = true
    activation_type: string = swiglu
    swiglu_fusion: int = 1
    activation_alpha: float = 1.0
    activation_beta: float = 0.0
  dtypes: {T: [float32]}
  shape: same

ort_matmul_nbits:
  doc: "`a` times a matrix [K, N] that is stored by columns, in blocks of packed levels."
  onnx: MatMulNBits
  domain: com.microsoft
  versions: [1]
  inputs: {a: T, levels: uint8, scales: T, zero_points: "uint8?"}
  attributes: {K: int, N: int, block_size: int, bits: int = 4, accuracy_level: int = 4}
  dtypes: {T: [float32]}
