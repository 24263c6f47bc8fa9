"""The private names of PyTorch's that popgen uses. A release that lacks one gives a single error that lists them."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import torch

from popgen.errors import PopgenError

_missing: list[str] = []


def _find(*paths: str) -> Any:
    """The object at the first of `paths` that this release has. Each is written `module:attribute`."""
    for path in paths:
        try:
            module, _, name = path.partition(":")
            found = sys.modules.get(module) or importlib.import_module(module)
            return attrgetter(name)(found) if name else found
        except (ImportError, AttributeError):
            continue
    _missing.append(paths[0].replace(":", "."))
    return None


# The dispatcher
DispatchKey = _find("torch._C:DispatchKey")
DispatchKeySet = _find("torch._C:DispatchKeySet")
excluding_keys = _find("torch._C:_ExcludeDispatchKeyGuard")
has_kernel = _find("torch._C:_dispatch_has_kernel")
has_kernel_for_key = _find("torch._C:_dispatch_has_kernel_for_dispatch_key")
operator_names = _find("torch._C:_dispatch_get_all_op_names")
schemas_of = _find("torch._C:_jit_get_schemas_for_operator")
parse_schema = _find("torch._C:parse_schema")
decomposition_table = _find("torch._decomp:decomposition_table")
HigherOrderOperator = _find("torch._ops:HigherOrderOperator")
OpOverload = _find("torch._ops:OpOverload")
OpOverloadPacket = _find("torch._ops:OpOverloadPacket")

# Modes
TorchDispatchMode = _find("torch.utils._python_dispatch:TorchDispatchMode")
push_dispatch_mode = _find("torch._C:_push_on_torch_dispatch_stack")
pop_dispatch_mode = _find("torch._C:_pop_torch_dispatch_stack")
_without_dispatch_modes = _find("torch._C:_DisableTorchDispatch")
without_function_modes = _find("torch._C:DisableTorchFunction")
do_subclasses_see_calls = _find("torch._C:_is_torch_function_enabled")
_without_autocast = _find("torch._C:_DisableAutocast")
is_transforming = _find("torch._C:_are_functorch_transforms_active")
is_transformed = _find("torch._C:_functorch.is_functorch_wrapped_tensor")
level_of = _find("torch._C:_functorch.maybe_get_level")
unwrap_batched = _find("torch._C:_functorch._unwrap_batched")
wrap_batched = _find("torch._C:_functorch._add_batch_dim")
no_torch_function = _find("torch._C:_disabled_torch_function_impl")

# Tensors
TensorBase = _find("torch._C:TensorBase")
make_wrapper = _find("torch:Tensor._make_wrapper_subclass")
make_subclass = _find("torch:Tensor._make_subclass")
forbid_data_pointer = _find("torch._C:_set_throw_on_mutable_data_ptr")
pytree = _find("torch.utils._pytree")
LinAlgError = _find("torch.linalg:LinAlgError")
quantised_from_levels = _find("torch:_make_per_tensor_quantized_tensor")
assert_in_graph = _find("torch:_assert_async")
pad_sequence = _find("torch._C:_nn.pad_sequence")

# Autograd
FunctionBase = _find("torch._C:_FunctionBase")
SingleLevelFunction = _find("torch.autograd.function:_SingleLevelFunction")
is_setup_context_defined = _find("torch.autograd.function:_is_setup_context_defined")

# Sparse tensors
sparse_indices = _find("torch:Tensor._indices")
sparse_values = _find("torch:Tensor._values")
sparse_count = _find("torch:Tensor._nnz")
sparse_sum = _find("torch:_sparse_sum")

# `torch.func`
broadcast_tree = _find("torch.utils._pytree:_broadcast_to_and_flatten")
make_dual = _find("torch:_make_dual")
saved_tensor_hooks = _find("torch._C:_autograd._top_saved_tensors_default_hooks")

# TorchScript
ScriptModule = _find("torch._C:ScriptModule")
ScriptMethod = _find("torch._C:ScriptMethod")
ScriptFunction = _find("torch._C:ScriptFunction")
ScriptObject = _find("torch._C:ScriptObject")
ScriptGraph = _find("torch._C:Graph")
inline_graph = _find("torch._C:_jit_pass_inline")
module_iterators = _find("torch._C:_jit_debug_module_iterators")
python_class = _find("torch.jit._state:_get_python_class")
wrap_script_module = _find("torch.jit._recursive:wrap_cpp_module")


def _slot(module: str, *names: str) -> tuple[Any, str]:
    """A global that popgen replaces during a trace: its module, and the first of `names` that this release has."""
    holder = _find(module)
    present = [name for name in names if hasattr(holder, name)]
    if holder is not None and not present:
        _missing.append(f"{module}.{names[0]}")
    return holder, (present or names)[0]


COMPILING_FLAG = _slot("torch.compiler", "_is_compiling_flag")
EXPORTING_FLAG = _slot("torch.compiler", "_is_exporting_flag")
COMPILE_AND_CALL = _slot("torch._higher_order_ops.utils", "_hop_compile_and_call")
GENERIC_SCAN = _slot("torch._higher_order_ops.associative_scan", "generic_associative_scan")
MANUAL_SEED = _slot("torch.random", "_manual_seed_impl")
MODULE_CALL = _slot("torch.nn:Module", "_compiled_call_impl")
CHECKPOINT = _slot(
    "torch.utils.checkpoint", "_checkpoint_without_reentrant_generator_impl", "_checkpoint_without_reentrant_generator"
)
DETECT_CAUSAL_MASK = _slot("torch.nn.modules.transformer", "_detect_is_causal_mask")
VMAP = _slot("torch._functorch.apis", "vmap_impl")
VJP = _slot("torch._functorch.eager_transforms", "_vjp_with_argnums")
JVP = _slot("torch._functorch.eager_transforms", "_jvp_with_argnums")
GRAD_AND_VALUE = _slot("torch._functorch.eager_transforms", "grad_and_value_impl")
STANDARD_BASIS = _slot("torch._functorch.eager_transforms", "_chunked_standard_basis_for_")
GRADIENTS_IF_ANY = _slot("torch.autograd.functional", "_autograd_grad")
GLOBAL_HOOKS = [
    getattr(*_slot("torch.nn.modules.module", f"_global_{name}"), {})
    for name in ("forward_hooks", "forward_pre_hooks", "forward_hooks_always_called", "forward_hooks_with_kwargs")
]
PARAMETRIZATION_CACHE = _slot("torch.nn.utils.parametrize", "_cache")
PARAMETRIZATION_CACHE_DEPTH = _slot("torch.nn.utils.parametrize", "_cache_enabled")
BROADCAST_SHAPES = _slot("torch._refs", "_broadcast_shapes")
VERIFY_BATCH_SIZE = _slot("torch.nn.functional", "_verify_batch_size")
VERIFY_SPATIAL_SIZE = _slot("torch.nn.functional", "_verify_spatial_size")


def _require(holder: Any, owner: str, names: str) -> None:
    """Attributes that this package reads from PyTorch's objects."""
    _missing.extend(f"{owner}.{name}" for name in names.split() if holder is not None and not hasattr(holder, name))


_MODULE_TABLES = "_parameters _buffers _backward_hooks _backward_pre_hooks _forward_hooks _forward_pre_hooks"
_require(torch.nn.Module(), "torch.nn.Module", f"{_MODULE_TABLES} _forward_pre_hooks_with_kwargs _call_impl")
_require(torch.Tensor, "torch.Tensor", "_backward_hooks _post_accumulate_grad_hooks _version")
_require(TorchDispatchMode, "TorchDispatchMode", "_should_skip_dynamo")
_require(torch.autograd.Function, "torch.autograd.Function", BACKWARD_CLASS := "_backward_cls")
_require(torch.ops.aten.relu.default, "torch._ops.OpOverload", "_schema _op_dk")

if _missing:
    raise PopgenError(
        f"torch {torch.__version__} lacks {', '.join(_missing)}, which popgen needs. "
        "Install torch 2.13 or 2.14, or a newer popgen."
    )


@contextmanager
def eagerly() -> Iterator[None]:
    """Let PyTorch compute on real tensors in the middle of a trace."""
    with _without_dispatch_modes(), without_function_modes(), _without_autocast():
        yield


def shallow_copy(tensor: Any) -> Any:
    """A new tensor of the same class, on the same storage. No mode and no subclass sees this."""
    with _without_dispatch_modes():
        return make_subclass(type(tensor), tensor)


def operator_database() -> Any:
    """The example calls of PyTorch's own tests. Importing them takes seconds."""
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db
