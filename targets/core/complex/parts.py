"""Takes complex numbers apart, and puts them together.

In the stage `complex`, each operator computes on the parts of its operands, and gives `op.complex` of its own. Then
each complex value that is left becomes a real one with a last axis of 2, which the stage `pairs` reads and writes.
"""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import (
    constant,
    has_elements,
    is_complex,
    kept,
    made_by,
    node_inputs,
    node_operator,
    node_outputs,
    numbers,
    real_type,
    rebuilt,
    refuse,
)
from popgen.operatorfactory import op

from ..building import filled

# Each part of the output comes from that part of the inputs.
LINEAR = [op.add, op.sub, op.neg, op.where, op.reduce_sum, op.reduce_mean, op.cum_sum, op.identity, op.stop_gradient]
LINEAR += [op.reshape, op.squeeze, op.unsqueeze, op.transpose, op.expand, op.tile, op.concat, op.split, op.slice]
LINEAR += [op.pad, op.trilu, op.gather, op.gather_elements, op.gather_nd, op.compress, op.col2im]
LINEAR += [op.scatter_elements, op.scatter_nd]
# These run on pairs as they are, or in the stage `pairs`.
ON_PAIRS = ["complex", "real", "imag", "view_as_real", "view_as_complex", "loop", "if"]


def parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return op.real(z), op.imag(z)


def whole(z: tuple[Tensor, Tensor]) -> Tensor:
    return op.complex(z[0], z[1])


@rewrite(op.real, op.imag, stage="complex", dtypes="complex")
def known_part(z):
    given = made_by(z, op.complex)
    if given is None:
        return None
    return given[0] if node_operator() == "real" else given[1]


@rewrite(op.imag, stage=["complex", "legalise"], dtypes=["bool", "integer", "float"], priority=2)
def no_imaginary_part(x):
    return filled(0, x.dtype, x.shape)


@rewrite(op.complex, stage="complex")
def parts_of_one_shape(real, imag):
    return kept([op.expand(real, imag.shape), op.expand(imag, real.shape)])


@rewrite(op.view_as_complex, stage="complex")
def viewed_again(x):
    viewed = made_by(x, op.view_as_real)
    if viewed is not None:
        return viewed[0]
    if has_elements(x):
        real = op.reshape(constant(numbers(x)[0::2], x.dtype), x.shape[:-1])
        return op.complex(real, op.reshape(constant(numbers(x)[1::2], x.dtype), x.shape[:-1]))
    return None


@rewrite(op.cast, stage="complex")
def cast(x, to):
    if not is_complex(x):
        return op.complex(op.cast(x, real_type(to)), filled(0, real_type(to), x.shape)) if is_complex(to) else None
    real, imag = parts(x)
    if is_complex(to):
        return op.complex(op.cast(real, real_type(to)), op.cast(imag, real_type(to)))
    return op.cast(real, to) | op.cast(imag, to) if to == DType.bool else op.cast(real, to)


@rewrite(op.shape, stage="complex", dtypes="complex")
def shape(z, start, end):
    return op.shape(op.real(z), start, end)


@rewrite(*LINEAR, stage="complex", dtypes="complex")
def part_by_part(*_, reduction="none"):
    if reduction not in ["none", "add"]:
        refuse(f"`{node_operator()}` with the reduction {reduction} cannot be computed on complex numbers.")
    reals: list[Tensor | None] = []
    imags: list[Tensor | None] = []
    for x in node_inputs():
        reals.append(op.real(x) if x is not None and is_complex(x) else x)
        imags.append(op.imag(x) if x is not None and is_complex(x) else x)
    dtypes = [real_type(y) for y in node_outputs()]
    return [op.complex(real, imag) for real, imag in zip(rebuilt(reals, dtypes), rebuilt(imags, dtypes))]


@rewrite("*", stage="complex", priority=-1)
def no_formula(*_):
    if node_operator() not in ON_PAIRS and any([x is not None and is_complex(x) for x in node_inputs()]):
        refuse(f"`{node_operator()}` cannot be computed on complex numbers.")
    return None


@rewrite(op.complex, stage="pairs")
def as_pairs(real, imag):
    return op.concat([op.unsqueeze(real, [-1]), op.unsqueeze(imag, [-1])], -1)


@rewrite(op.real, op.imag, stage="pairs")
def part_of_pairs(pairs):
    both = [op.gather(pairs, i, -1) for i in range(2)]
    return both[0 if node_operator() == "real" else 1]


rewrite(op.view_as_real, op.view_as_complex, stage="pairs")(lambda pairs: pairs)
