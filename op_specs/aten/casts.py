"""Changes of dtype."""

from popgen.api import expand
from popgen.operatorfactory import op

expand("to.dtype_layout", lambda x, dtype, copy: x if dtype is None else op.cast(x, dtype))
expand("to.dtype", lambda x, dtype, copy: op.cast(x, dtype))
expand("to.device", lambda x, dtype, copy: op.cast(x, dtype))
expand("to.other", lambda x, other, copy: op.cast(x, other.dtype))
expand("_to_copy", lambda x, dtype: x if dtype is None else op.cast(x, dtype))
expand("type_as", lambda x, other: op.cast(x, other.dtype))
