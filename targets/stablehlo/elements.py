"""How each dtype is spelled."""

from typing import NamedTuple

from popgen.targets import DType


class Element(NamedTuple):
    mlir: str
    safetensors: str
    zero: str
    spoiled: str  # What a result holds after a failed check: NaN, or else the largest value.


ELEMENTS = {
    DType.bool: Element("i1", "BOOL", "false", "true"),
    DType.float16: Element("f16", "F16", "0.0", "0x7E00"),
    DType.bfloat16: Element("bf16", "BF16", "0.0", "0x7FC0"),
    DType.float32: Element("f32", "F32", "0.0", "0x7FC00000"),
    DType.float64: Element("f64", "F64", "0.0", "0x7FF8000000000000"),
    **{DType[f"int{n}"]: Element(f"i{n}", f"I{n}", "0", str(2 ** (n - 1) - 1)) for n in (8, 16, 32, 64)},
    **{DType[f"uint{n}"]: Element(f"ui{n}", f"U{n}", "0", str(2**n - 1)) for n in (8, 16, 32, 64)},
    # These occur only around `fft`.
    **{DType[f"complex{2 * n}"]: Element(f"complex<f{n}>", "", "", "") for n in (32, 64)},
}
