"""The steps over a whole graph that a `target.yaml` can name. Each is imported on first use."""

STEPS = {
    "simplify": "popgen.ir.passes:simplify",
    "quantise": "popgen.ir.passes.quantised:quantise",
    "split_complex": "popgen.ir.passes.complex_pairs:split_complex",
    "legalise": "popgen.ir.passes:legalise",
    "tidy": "popgen.ir.passes:tidy",
    "drop_identities": "popgen.ir.passes:drop_identities",
    "onnx_sizes": "popgen.ir.passes:onnx_sizes",
}
# The stages of rules that those steps apply.
STAGES = ("simplify", "fuse", "quantised", "complex", "pairs", "legalise", "tidy")
