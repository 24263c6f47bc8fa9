"""The parts of complex numbers."""

from math import pi

from popgen.api import convert, expand, inverse, require, spec
from popgen.helpers import constant, is_complex
from popgen.operatorfactory import op

from .complex_functions import angle_of

convert("complex", 2)
expand("polar", lambda length, angle: op.complex(length * op.cos(angle), length * op.sin(angle)))

for name in ("view_as_real", "view_as_complex"):
    convert(name, 1)
    convert(f"{name}_copy", 1, name)

for name in ("conj", "_conj", "_conj_copy", "conj_physical", "_conj_physical"):
    expand(name, lambda x: op.conj(x) if is_complex(x) else x)

for name in ("_neg_view", "_neg_view_copy"):
    convert(name, 1, "neg")

expand("real", lambda x: op.real(x) if is_complex(x) else x)


def imag_handler(x):
    require(is_complex(x), "only a complex tensor has an imaginary part")
    return op.imag(x)


@spec("angle", promote="float")
def angle(x):
    if is_complex(x):
        return angle_of(op.imag(x), op.real(x))
    return op.where(op.is_nan(x), x, op.where(x < 0, constant(pi, x.dtype), 0))


@inverse("real")
def with_real(base, view):
    return op.complex(view, op.imag(base)) if is_complex(base) else view


@inverse("imag")
def with_imag(base, view):
    return op.complex(op.real(base), view)


@inverse("conj", "_conj")
def from_conjugate(base, view):
    return op.conj(view) if is_complex(view) else view


@inverse("_neg_view")
def from_negated(base, view):
    return -view


@inverse("view_as_real")
def from_pairs(base, view):
    return op.view_as_complex(view)


@inverse("view_as_complex")
def to_pairs(base, view):
    return op.view_as_real(view)
