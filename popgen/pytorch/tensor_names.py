"""Every attribute of `torch.Tensor`, sorted by what a trace does about it.

A method that is not listed, and has an aten kernel of its name, goes to the dispatcher. Any other name is `undecided`,
and is refused until someone has looked at it.
"""

from __future__ import annotations

from functools import cache
from inspect import getattr_static, isdatadescriptor

import torch

from popgen.pytorch import private


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Computed: these only call operators.
CALL_OPERATORS = _names("""
    H T mH mT real imag bfloat16 bool byte cdouble cfloat char double float half int long short type cpu cuda ipu mtia
    xpu lu unique module_load to_sparse_coo __abs__ __add__ __contains__ __delitem__ __div__ __eq__ __floordiv__ __ge__
    __gt__ __iadd__ __idiv__ __ifloordiv__ __imod__ __imul__ __invert__ __ipow__ __isub__ __itruediv__ __le__ __long__
    __lt__ __matmul__ __mod__ __mul__ __ne__ __neg__ __nonzero__ __pos__ __pow__ __radd__ __rand__ __rdiv__
    __reversed__ __rfloordiv__ __rlshift__ __rmatmul__ __rmod__ __rmul__ __ror__ __rpow__ __rrshift__ __rsub__
    __rtruediv__ __rxor__ __sub__ __truediv__ __array_wrap__
""")
# Computed: the stand-in answers, also for the real tensor that it stands for.
READ_ELEMENTS = _names("""
    __getitem__ __setitem__ __bool__ __int__ __float__ __complex__ __index__ __array__ __deepcopy__ item tolist numpy
    contiguous
""")
MEASURES = _names("""
    size dim ndimension numel nelement stride storage_offset is_contiguous data_ptr element_size
    is_floating_point is_complex is_signed new __iter__ __len__
""")
PROPERTIES = _names("shape ndim data dtype itemsize nbytes device is_cpu is_cuda is_meta")
PRINTS = _names("__repr__ __format__")
NEW_CLASS = ("as_subclass", "_make_subclass")
# Computed: every tensor of a graph is dense and on the CPU, as a stand-in is.
CONSTANTS = _names("""
    layout is_ipu is_maia is_mkldnn is_mps is_mtia is_nested is_quantized is_sparse is_sparse_csr is_vulkan is_xla
    is_xpu is_distributed name volatile new_tensor __cuda_array_interface__
""")
# Computed from the real tensor whose memory this one has; False for the result of an operator.
PLACEMENT = _names("is_shared is_pinned")
# Computed from the strides.
ORDER = _names("dim_order")
# Computed where no lazy conjugation can be involved, and refused elsewhere.
LAZY_FLAGS = _names("is_conj is_neg")
# Computed for a real tensor that the model has not written, and refused for any other.
HISTORY = _names("_base _is_view _version is_inference output_nr")
# `popgen.trace.autograd` computes or refuses these.
AUTOGRAD = _names("""
    backward grad grad_fn is_leaf requires_grad retains_grad register_hook register_post_accumulate_grad_hook _grad
""")
# These may be read. Assigning to one is refused.
AUTOGRAD_SETTINGS = _names("grad_dtype _grad_fn _backward_hooks _post_accumulate_grad_hooks")
# Refused: they hand out the memory, or run Python on each element.
STORAGE = _names("""
    storage storage_type untyped_storage _typed_storage const_data_ptr share_memory_ is_set_to _cdata __dlpack__
    __dlpack_device__ __reduce_ex__ __setstate__
""")
CALLBACKS = _names("apply_ map_ map2_")
# Refused, though no function mode sees them. `swap_tensors` asks for the use count before it changes anything.
UNSEEN = _names("_use_count _reduce_ex_internal _view_func _view_func_unsafe _rev_view_func_unsafe")
USE_COUNT = "_use_count"
# They belong to the Python object or to subclasses, or raise in an eager run too.
INERT = _names("""
    __dict__ __weakref__ __torch_function__ __torch_dispatch__ _make_wrapper_subclass _dtensor__new__ _python_dispatch
    _has_symbolic_sizes_strides _clear_non_serializable_cached_data cholesky eig lstsq qr reinforce solve symeig
    _fix_weakref
""")

_DECIDED = frozenset().union(
    CALL_OPERATORS, READ_ELEMENTS, MEASURES, PROPERTIES, PRINTS, NEW_CLASS, CONSTANTS, PLACEMENT, LAZY_FLAGS, HISTORY,
    ORDER, AUTOGRAD, AUTOGRAD_SETTINGS, STORAGE, CALLBACKS, UNSEEN, INERT, dir(object),
)  # fmt: skip
# For these releases a test shows that nothing is undecided, so an export need not spend its time on the search.
IS_KNOWN_RELEASE = torch.__version__.startswith(("2.13.", "2.14."))


@cache
def _has_kernel(name: str) -> bool:
    overloads = (schema.overload_name for schema in private.schemas_of(f"aten::{name}"))
    return any(private.has_kernel(f"aten::{name}.{overload}".rstrip(".")) for overload in overloads)


def undecided() -> list[str]:
    """PyTorch's own attributes that have no fate. What a user has added to the class is traced like other code."""
    found = []
    for name in (vars(torch.Tensor).keys() | vars(private.TensorBase).keys()) - _DECIDED:
        if _has_kernel(name) and callable(getattr(torch.Tensor, name)):
            continue
        attribute = getattr_static(torch.Tensor, name)
        inner = getattr(attribute, "fget", None) or getattr(attribute, "__objclass__", attribute)
        is_pytorchs = str(getattr(inner, "__module__", None) or "torch").partition(".")[0] == "torch"
        if is_pytorchs and (callable(attribute) or isdatadescriptor(attribute)):
            found.append(name)
    return sorted(found)
