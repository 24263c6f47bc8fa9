"""Gradients of the IR's elementwise operators."""

import math

from popgen.api import Tensor, gradient
from popgen.helpers import constant, is_complex, is_constant
from popgen.operatorfactory import op

from .kinks import maximum_gradient, minimum_gradient


def conjugate(x: Tensor) -> Tensor:
    return op.conj(x) if is_complex(x) else x


def holomorphic(operator, slope):
    """`slope(x, y)` is the derivative. PyTorch's gradient of a complex function is its conjugate."""
    gradient(operator)(lambda grad, y, x: grad * conjugate(slope(x, y)))


holomorphic(op.exp, lambda x, y: y)
holomorphic(op.expm1, lambda x, y: y + 1)
holomorphic(op.log, lambda x, y: op.reciprocal(x))
holomorphic(op.log1p, lambda x, y: op.reciprocal(x + 1))
holomorphic(op.sqrt, lambda x, y: 0.5 / y)
holomorphic(op.reciprocal, lambda x, y: -(y * y))
holomorphic(op.sin, lambda x, y: op.cos(x))
holomorphic(op.cos, lambda x, y: -op.sin(x))
holomorphic(op.tan, lambda x, y: 1 + y * y)
holomorphic(op.sinh, lambda x, y: op.cosh(x))
holomorphic(op.cosh, lambda x, y: op.sinh(x))
holomorphic(op.tanh, lambda x, y: 1 - y * y)
holomorphic(op.asin, lambda x, y: op.reciprocal(op.sqrt(1 - x * x)))
holomorphic(op.acos, lambda x, y: -1 / op.sqrt(1 - x * x))
holomorphic(op.atan, lambda x, y: op.reciprocal(1 + x * x))
holomorphic(op.asinh, lambda x, y: op.reciprocal(op.sqrt(x * x + 1)))
holomorphic(op.acosh, lambda x, y: op.reciprocal(op.sqrt(x + 1) * op.sqrt(x - 1)))
holomorphic(op.atanh, lambda x, y: op.reciprocal(1 - x * x))
holomorphic(op.erf, lambda x, y: op.exp(-(x * x)) * (2 / math.sqrt(math.pi)))
holomorphic(op.sigmoid, lambda x, y: y * (1 - y))

gradient(op.cast)(lambda grad: grad)
gradient(op.neg)(lambda grad: -grad)
gradient(op.sign, op.floor, op.ceil, op.round)(lambda grad: None)
gradient(op.add)(lambda grad: (grad, grad))
gradient(op.sub)(lambda grad: (grad, -grad))
gradient(op.mul)(lambda grad, y, a, b: (grad * conjugate(b), grad * conjugate(a)))
gradient(op.div)(lambda grad, y, a, b: (grad / conjugate(b), -grad * conjugate(y / b)))
gradient(op.mod)(lambda grad, y, a, b: (grad, -grad * op.round((a - y) / b)))
gradient(op.where)(lambda grad, y, condition: (None, op.where(condition, grad, 0), op.where(condition, 0, grad)))


@gradient(op.abs)
def abs_gradient(grad, y, x):
    if is_complex(x):
        return x * op.cast(op.where(y == 0, 0, grad / y), x.dtype)
    return grad * op.sign(x)


@gradient(op.pow)
def pow_gradient(grad, y, a, b):
    """PyTorch takes both slopes as 0 where their formulas would give 0 times infinity."""
    exponent = op.cast(b, a.dtype)
    by_base = op.where(exponent == 0, 0, exponent * op.pow(a, exponent - 1))
    flat = a == 0 if is_complex(a) else (a == 0) & (exponent >= 0)
    return grad * conjugate(by_base), grad * conjugate(op.where(flat, 0, y * op.log(a)))


def of_extreme(grad: Tensor, y: Tensor, a: Tensor, b: Tensor, shared) -> tuple[Tensor | None, Tensor | None]:
    """Specs bound a value by a constant to keep it in a formula's domain, so at the bound it gets all the gradient."""
    if is_constant(b):
        return op.where(a == y, grad, 0), None
    return shared(grad, y, a, b)


gradient(op.max)(lambda grad, y, a, b: of_extreme(grad, y, a, b, maximum_gradient))
gradient(op.min)(lambda grad, y, a, b: of_extreme(grad, y, a, b, minimum_gradient))
gradient(op.conj)(lambda grad: conjugate(grad))
gradient(op.real)(lambda grad: grad)
gradient(op.imag)(lambda grad: op.complex(constant(0, grad.dtype), grad))
gradient(op.complex)(lambda grad: (op.real(grad), op.imag(grad)))
gradient(op.view_as_real)(lambda grad: op.view_as_complex(grad))
gradient(op.view_as_complex)(lambda grad: op.view_as_real(grad))
