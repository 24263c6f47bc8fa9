"""Makes tensors of what a runtime gives."""

from __future__ import annotations

from typing import Any

import numpy
import torch


def tensor_of(result: Any) -> torch.Tensor:
    """A copy. PyTorch takes only one of NumPy's spellings of a dtype: not `ulonglong`, nor another byte order."""
    array = numpy.asarray(result)
    array = array.astype(array.dtype.name, order="C").view(array.dtype.name)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(numpy.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
