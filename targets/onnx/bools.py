"""Arithmetic on bools, as logic."""

from popgen.api import rewrite
from popgen.operatorfactory import op

rewrite(op.add, op.max, op.bitwise_or, dtypes="bool")(lambda a, b: a | b)
rewrite(op.mul, op.min, op.bitwise_and, dtypes="bool")(lambda a, b: a & b)
rewrite(op.bitwise_xor, dtypes="bool")(lambda a, b: a ^ b)
rewrite(op.bitwise_not, dtypes="bool")(lambda x: ~x)
rewrite(op.sign, dtypes="bool")(lambda x: x)
rewrite(op.where, dtypes="bool")(lambda condition, a, b: (condition & a) | (~condition & b))
