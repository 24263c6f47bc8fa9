"""A test whose answer cannot matter needs no branch. Every other one keeps its branch."""

import itertools
import random
import sys
import types
import weakref

import torch
from torch import nn

from popgen.trace.flow import lookahead
from tests.trace.checking import ROWS, agrees, operators, rows

EFFECTS = []


def never():
    import sys

    return sys.no_such_flag if OFF else False


def noisy():
    EFFECTS.append("call")
    return False


class Holder:
    def __init__(self):
        self.on, self.off, self.nothing = True, False, None
        vars(self)["hidden"] = False

    @property
    def hidden(self):
        EFFECTS.append("property")
        return False


class Noisy:
    def __bool__(self):
        EFFECTS.append("bool")
        return False


OFF, HOLDER, NOISY = False, Holder(), Noisy()
ATOMS = [
    *("a", "b", "a is None", "b is not None", "True", "False", "None", "0", "1", "''", "OFF", "NOISY", "missing"),
    *("HOLDER.on", "HOLDER.off", "HOLDER.nothing", "HOLDER.hidden", "never()", "noisy()", "(a := 0)"),
]
BODIES = [
    "value = {}\n return [value, a]",
    "return {}",
    "if {}:\n  return [1, a]\n return [2, a]",
    "if {}:\n  b = 7\n return [a, b]",
    "return [b, {}, a]",
    "while {}:\n  return 3\n return 4",
    "assert {}, never\n return a",
]


def expression(draw, depth, test=""):
    """It holds `test` once."""
    if not depth:
        return test or draw.choice(ATOMS)
    form = draw.choice(["({} and {})"] * 3 + ["({} or {})"] * 3 + ["(not {})", "({} if {} else {})"])
    at = draw.choice([0, *range(form.count("{}"))])
    return form.format(*(expression(draw, draw.randrange(depth), test * (i == at)) for i in range(form.count("{}"))))


class Asked:
    """Stands for both answers. It ends the run unless it is told that they lead to the same."""

    def __init__(self, is_bool):
        self.is_bool, self.was_moot = is_bool, False

    def __gt__(self, other):
        return self

    def __bool__(self):
        answer = lookahead.moot_answer(sys._getframe(1), self.is_bool)
        if answer is None:
            raise StopIteration
        self.was_moot = True
        return answer


def outcome(function, *args):
    EFFECTS.clear()
    try:
        return repr(function(*args)), list(EFFECTS)
    except (NameError, AssertionError) as error:
        return repr(error), list(EFFECTS)


def test_a_moot_answer_gives_what_both_real_answers_give():
    draw, moot = random.Random(0), 0
    for _ in range(1500):
        test = draw.choice(["n > 0", "n > 0", "n"])
        source = "def f(n, a, b):\n " + draw.choice(BODIES).format(expression(draw, 3, f"({test})"))
        function = types.FunctionType(compile(source, "<test>", "exec").co_consts[0], globals())
        for a, b in itertools.product([None, True, 0], [None, False]):
            try:
                got = outcome(function, asked := Asked(test != "n"), a, b)
            except StopIteration:
                continue
            if asked.was_moot:
                moot += 1
                assert got == outcome(function, 0, a, b) == outcome(function, 5, a, b), (source, a, b)
    assert moot > 100


class Guarded(nn.Module):
    def __init__(self):
        super().__init__()
        self.doubles = False

    def forward(self, x, mask=None):
        print("run")
        is_single, is_long = x.shape[0] == 1, x.shape[0] > 2
        if is_single and not torch.compiler.is_compiling():
            x = x + 0
        causal = x.shape[0] > 1 and mask is not None
        if is_long and self.doubles:
            x = 2 * x
        return x + causal


def test_moot_tests_take_one_trace_and_leave_no_branch(capsys):
    result = agrees(Guarded(), *rows(4), dynamic_shapes=ROWS)
    assert capsys.readouterr().out.count("run") == 2  # One is the eager run.
    assert "if" not in operators(result)
    assert not result.assumptions


def test_the_same_test_is_a_branch_where_it_matters():
    model = Guarded()
    model.doubles = True
    assert "if" in operators(agrees(model, *rows(4, 1, 2, 3), dynamic_shapes=ROWS))


def test_a_flag_that_a_loop_changes_is_read_anew():
    def tested(x, state):
        return 2 * x if x.shape[0] > 2 and state.is_late else x

    def model(x):
        state = Holder()
        state.is_late = False
        for _ in range(x.shape[0]):
            x = tested(x, state) + 1
            state.is_late = True
        return x

    agrees(model, *rows(4, 1, 2, 3), dynamic_shapes=ROWS)


def test_looking_ahead_keeps_no_variable_alive():
    def model(x, doubles=False):
        reference = weakref.ref(held := Holder())
        if x.shape[0] > 2 and doubles:
            x = 2 * x
        del held
        return x + (reference() is None)

    agrees(model, *rows(4, 1), dynamic_shapes=ROWS)
