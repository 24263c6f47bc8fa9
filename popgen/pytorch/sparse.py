"""The dense tensors inside a sparse one, and the private functions that reach them."""

from __future__ import annotations

from typing import Any

import torch

from popgen.pytorch import private

_Tensor: Any = torch.Tensor
RAW_INDICES, RAW_VALUES, COUNT = private.sparse_indices, private.sparse_values, private.sparse_count
SPARSE_SUM = private.sparse_sum  # What `torch.sparse.sum` calls.
SPARSE_PRODUCTS = (torch.sparse.mm, torch.sparse.addmm)

_PARTS = {
    torch.sparse_coo: {"indices": RAW_INDICES, "values": RAW_VALUES},
    torch.sparse_csr: {name: getattr(_Tensor, name) for name in ("crow_indices", "col_indices", "values")},
    torch.sparse_csc: {name: getattr(_Tensor, name) for name in ("ccol_indices", "row_indices", "values")},
}


def parts_of(tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    """Views of the memory of a real tensor, by name. It is empty unless the layout is COO, CSR or CSC."""
    getters = _PARTS.get(tensor.layout, {})
    with torch.inference_mode(bool(getters) and tensor.is_inference()), torch.no_grad():
        return {name: getter(tensor).detach() for name, getter in getters.items()}
