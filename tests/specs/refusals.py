"""The entries of the operator database that export may refuse.

A key matches `<operator>-<mode>`, and its value matches the error. Any other refusal fails the test.
"""

REFUSALS = {
    r"nn.functional.rms_norm-complex64": "complex64",
    r"(nn.functional.conv_transpose.d|nn.functional.grid_sample|grid_sampler_.d)-float16": "to 16 bits",
    r"special\.(bessel_[jy][01]|airy_ai)-float64": "six digits",
    r"((view_as_)?complex|polar)-float16": "is float16",
    r"linalg\.(eig|eigvals)-.*|hash_tensor-.*": "needs 1 operator",
    r"matrix_exp-float16": "meaningless for 16-bit floats",
    r"matrix_exp-dynamic": "depends on the size of the matrix",
    r"logcumsumexp-complex64": "branch of the complex logarithm",
    r"linalg\.ldl_.*-complex64": "only real matrices",
    r"tensor_split-.*": "number of results",
}
