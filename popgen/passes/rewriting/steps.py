"""The steps over a whole graph that a `target.yaml` can name. Each is imported on first use."""

STEPS = {
    "simplify": "popgen.passes:simplify",
    "quantise": "popgen.passes.quantised:quantise",
    "split_complex": "popgen.passes.complex_pairs:split_complex",
    "legalise": "popgen.passes:legalise",
    "tidy": "popgen.passes:tidy",
    "drop_identities": "popgen.passes:drop_identities",
    "onnx_sizes": "popgen.passes:onnx_sizes",
}
# The stages of rules that those steps apply.
STAGES = {
    "simplify": ["simplify"],
    "quantise": ["quantised", "approximate"],
    "split_complex": ["complex", "pairs"],
    "legalise": ["legalise"],
    "tidy": ["tidy"],
}
LEGALISE, ONNX_SIZES = "legalise", "onnx_sizes"
