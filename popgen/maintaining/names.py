"""Resolves the name of an operator on the command line."""

from __future__ import annotations

from popgen._spelling import did_you_mean
from popgen.codegen.check.overloads import qualified
from popgen.errors import PopgenError
from popgen.pytorch import schemas
from popgen.pytorch.schemas import Schema


def overloads_named(name: str) -> list[Schema]:
    """The overloads that `add`, `aten::add` or `add.Tensor` stands for, without `out=` variants."""
    if name.startswith("op."):
        raise PopgenError(f"`{name}` is an IR operator; name an operator of PyTorch whose spec builds it")
    operator, overload = qualified(name)
    found = [schema for schema in schemas.overloads(operator) if not schema.is_out]
    if not found:
        namespace, _, short = operator.partition("::")
        fix = did_you_mean(short, schemas.operator_names(namespace))
        if not fix and namespace != "aten":
            fix = "; give the file or module that registers it with --import"
        raise PopgenError(f"PyTorch has no operator `{operator}`{fix}")
    chosen = [schema for schema in found if overload in ("", schema.name.partition(".")[2])]
    if not chosen:
        raise PopgenError(
            f"`{operator}` has no overload `{overload}`; there are {', '.join(one.name for one in found)}"
        )
    return chosen
