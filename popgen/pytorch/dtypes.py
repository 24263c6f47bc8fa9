"""PyTorch's dtypes beside the IR's."""

import torch

from popgen.errors import LoweringError
from popgen.ir.dtypes import WHOLE_BYTES, DType

TORCH_TYPES: dict[DType, torch.dtype] = {dtype: getattr(torch, dtype.name) for dtype in WHOLE_BYTES}
IR_TYPES: dict[torch.dtype, DType] = {theirs: ours for ours, theirs in TORCH_TYPES.items()}


def ir_type(dtype: torch.dtype) -> DType:
    if dtype not in IR_TYPES:
        raise LoweringError(f"the IR has no dtype for {dtype}")
    return IR_TYPES[dtype]
