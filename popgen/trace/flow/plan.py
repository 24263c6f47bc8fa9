"""What earlier traces of one export have found out. Each restart adds to it, so the restarts come to an end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from popgen.trace.rewriting.functions import Functions

Key = tuple[Any, ...]  # A question or a loop, by the instruction that each frame on the stack is at.


@dataclass(eq=False, repr=False)
class Plan:
    functions: Functions
    assumes_sizes: bool = False  # Keep the example's side of each branch on a size.
    forking: set[Any] = field(default_factory=set)  # The regions that must be able to run again.
    skipped: set[tuple[Key, Any]] = field(default_factory=set)  # The regions where a question could not be joined.
    assumed: set[Key] = field(default_factory=set)  # The questions that get an assumption in place of a branch.
    survivors: dict[Key, bool] = field(default_factory=dict)  # The answer on whose side the model raises no error.
    reasons: dict[Key, str] = field(default_factory=dict)  # Why a branch or a loop has failed.
    attempts: dict[Key, int] = field(default_factory=dict)  # How many ways to trace each loop have failed.
    untraceable: set[type] = field(default_factory=set)  # The autograd functions whose `forward` cannot be traced.
    aliasing: set[type] = field(default_factory=set)  # Those whose result must share memory, which `symbolic` cannot.
    carried: dict[Key, Any] = field(default_factory=dict)  # What each loop carried when it was last traced.
    has_branched_on_size: bool = False
    traces: int = 0
    reruns: int = 0  # How many sides and loop bodies all traces have had.
