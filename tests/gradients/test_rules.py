"""Every gradient rule agrees with autograd."""

import functools
import importlib
import inspect
import pkgutil

import pytest

from popgen import PopgenError
from popgen.generated import gradients, op
from tests.gradients.autograd import check, check_operator, normal
from tests.gradients.cases import FUNCTIONS, OPERATORS

CASES = {name: functools.partial(check, *case) for name, case in FUNCTIONS.items()}
CASES |= {f"operator {name}": functools.partial(check_operator, *case) for name, case in OPERATORS.items()}
MODULES = [
    importlib.import_module(one.name) for one in pkgutil.iter_modules(gradients.__path__, f"{gradients.__name__}.")
]
# The rows `gradient:<operator>`, the own gradients of aten operators and helpers, and all that these call.
RULES = [(module, name) for module in MODULES for name, _ in inspect.getmembers(module, inspect.isfunction)]


@functools.cache
def rules_checked_by(case):
    reached = set()

    def recording(rule, function, *args, **kwargs):
        reached.add(rule)
        return function(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        for module, name in RULES:
            patch.setattr(module, name, functools.partial(recording, (module, name), getattr(module, name)))
        CASES[case]()
    return reached


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("case", CASES)
def test_gradient_is_that_of_autograd(case):
    assert rules_checked_by(case)


def test_cases_reach_every_rule():
    reached = set().union(*map(rules_checked_by, CASES))
    missed = [name for module, name in RULES if (module, name) not in reached]
    assert missed == []


def test_operator_without_a_rule_is_named():
    with pytest.raises(PopgenError, match="`unique` has no gradient rule"):
        check_operator(lambda ir, x: op.unique(ir, x)[0], abs, normal(3))
