"""The public names of `popgen.ir`."""

from popgen.ir.dtypes import DType
from popgen.surface.derivatives import autodiff as autodiff
from popgen.surface.graphs import Graph as Graph
from popgen.surface.graphs import name_scope as name_scope
from popgen.surface.program import Ir as Ir
from popgen.surface.session import Session as Session
from popgen.surface.tensors import Tensor as Tensor
from popgen.surface.tensors import Variable as Variable
from popgen.surface.values import constant as constant
from popgen.surface.values import input as input
from popgen.surface.values import output as output
from popgen.surface.values import variable as variable

bool = DType.bool
int8, int16, int32, int64 = DType.int8, DType.int16, DType.int32, DType.int64
uint8, uint16, uint32, uint64 = DType.uint8, DType.uint16, DType.uint32, DType.uint64
bfloat16, float16, float32, float64 = DType.bfloat16, DType.float16, DType.float32, DType.float64
complex64, complex128 = DType.complex64, DType.complex128
