"""What earlier traces of one export have found out. Each restart adds to it, so the restarts come to an end."""

from __future__ import annotations

from typing import Any

from popgen.trace.rewriting.functions import Functions

Key = tuple[Any, ...]  # A question or a loop, by the instruction that each frame on the stack is at.


class Plan:
    def __init__(self, functions: Functions, assumes_sizes: bool) -> None:
        self.functions = functions
        self.assumes_sizes = assumes_sizes  # Keep the example's side of each branch on a size.
        self.forking: set[Any] = set()  # The regions that must be able to run again.
        self.skipped: set[tuple[Key, Any]] = set()  # The regions where a question could not be joined.
        self.assumed: set[Key] = set()  # The questions that get an assumption in place of a branch.
        self.sharing: set[Key] = set()  # The questions of which one side leaves an older container, and one another.
        self.copying: set[Key] = set()  # Those where a copy stands for it, so that neither may change afterwards.
        self.constant: set[Key] = set()  # Those whose sides choose a number that later code needs as a constant.
        self.partial: set[str] = set()  # The variables to which only one side of a branch gives a value.
        self.missed: set[str] = set()  # The variables that were read where they could not be joined.
        self.optional: set[str] = set()  # Those of both kinds that a loop carries after all, with or without a value.
        self.survivors: dict[Key, bool] = {}  # The answer on whose side the model raises no error.
        self.reasons: dict[Key, str] = {}  # Why a branch or a loop has failed.
        self.attempts: dict[Key, int] = {}  # How many ways to trace each loop have failed.
        self.untraceable: set[type] = set()  # The autograd functions whose `forward` cannot be traced.
        self.aliasing: set[type] = set()  # Those whose result must share memory, which `symbolic` cannot.
        self.carried: dict[Key, Any] = {}  # What each loop carried when it was last traced.
        # The builder shares no node that has a subgraph, so a condition from such a lowering is new each time.
        self.replays_calls = False  # Whether code that runs again gets back the results of all its operators.
        self.checks_calls = False  # Whether a compiled or standard function may mistake a dynamic number.
        self.outcomes: dict[Key, type] = {}  # What each call that rejects one gives for plain numbers, by class.
        self.has_branched_on_size = False
        self.traces = 0
        self.reruns = 0  # How many sides and loop bodies all traces have had.
        # How often a region had too many sides. Each time halves their limit, since all of them were traced in vain.
        self.overflows = 0
