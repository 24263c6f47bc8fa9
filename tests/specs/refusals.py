"""The entries of the operator database that export may refuse.

A key matches `<operator>-<mode>`, and its value matches the error. Any other refusal fails the test.
"""

REFUSALS = {
    r"special\.bessel_[jy][01]-float64": "six digits",
    r"(view_as_)?complex-float16": "is float16",
    r"(linalg\.)?(svd|eigh)-.*|(svd|pca)_lowrank-.*": "not unique",
    r"tensor_split-.*": "number of results",
}
