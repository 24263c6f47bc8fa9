"""The entries of the operator database that export may refuse.

A key matches `<operator>-<mode>`, and its value matches the error. Any other refusal fails the test, and so does
an entry that is no longer refused.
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
    r"tensor_split-float32": "number of results",
}

# The entries that are skipped, since they give no tensor, or PyTorch takes none of their samples at another size.
NO_SAMPLES = (
    r"(item|allclose|equal|broadcast_shapes)-.*|"
    r"(arange|(lin|log)space(\.tensor_overload)?|randn|randint|ones|zeros|full|eye|scalar_tensor|signal\.windows\..*|"
    r"empty(_strided|_permuted)?|broadcast_to|native_(group|layer)_norm|nn\.functional\.(layer|rms)_norm|"
    r"(unsafe_)?split(\.list_args|_with_sizes(_copy)?)?|unbind(_copy)?|linalg\.tensor(inv|solve))-dynamic"
)
