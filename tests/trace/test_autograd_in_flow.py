"""Autograd's own state, where a branch or a loop changes it."""

import pytest
import torch
from torch.autograd import grad
from torch.nn import functional as F

import popgen
from tests.trace.checking import ROWS, agrees

INPUTS = [sign * torch.linspace(0.2, 1.5, count * 3).view(count, 3) for count in (5, 1, 2, 4) for sign in (1, -1)]


def export_with_gradient(function):
    def model(x):
        return function(x).sin().sum()

    return model, popgen.export(model, (INPUTS[0],), dynamic_shapes=ROWS, grad=["x"])


def gradient_agrees(function, inputs=INPUTS):
    model, result = export_with_gradient(function)
    for x in inputs:
        leaf = x.clone().requires_grad_()
        torch.testing.assert_close(result(x)[1]["x"], torch.autograd.grad(model(leaf), leaf)[0])
    return result


class ChoosesFactor(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        if x.sum() > 0:
            ctx.factor = 2.0
        else:
            ctx.factor = 3.0
        return x.clone()

    @staticmethod
    def backward(ctx, seed):
        return seed * ctx.factor


class PadsOddRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.is_padded = False
        if len(x) % 2:
            ctx.is_padded = True
            x = F.pad(x, (0, 0, 0, 1))
        return x * 2

    @staticmethod
    def backward(ctx, seed):
        return seed[:-1] if ctx.is_padded else seed


class SavesOnOneSide(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        if len(x) == 1:
            ctx.is_short = True
            return x * 5
        ctx.is_short = False
        ctx.save_for_backward(x)
        return x.cumsum(0)

    @staticmethod
    def backward(ctx, seed):
        return seed if ctx.is_short else seed * ctx.saved_tensors[0]


class KeepsStates(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.states, ctx.steps, state = [], 0, torch.zeros(3)
        for row in x:
            state = (state + row).tanh()
            ctx.states.append(state)
            ctx.steps += 1
        return state.clone()

    @staticmethod
    def backward(ctx, seed):
        return torch.stack(ctx.states) * seed / ctx.steps


class MarksOneOfTwo(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        rounded = x.round()
        ctx.mark_non_differentiable(rounded)
        return rounded if x.sum() > 0 else x * 2

    @staticmethod
    def backward(ctx, seed):
        return seed * 3


@pytest.mark.parametrize("function", [ChoosesFactor, PadsOddRows, SavesOnOneSide, KeepsStates, MarksOneOfTwo])
def test_backward_reads_what_this_run_of_forward_has_stored(function):
    gradient_agrees(lambda x: function.apply(x).sum(0) + x)


class StopsLongInputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, seed):
        return None if len(seed) > 3 else seed


def test_a_backward_that_gives_none_keeps_its_assumption():
    result = gradient_agrees(lambda x: StopsLongInputs.apply(x) + x, [x for x in INPUTS if len(x) > 3])
    with pytest.raises(popgen.PopgenError, match="rows > 3"):
        result(torch.ones(2, 3))


def leaf(x):
    return x.detach().requires_grad_()


def hidden_of_either_side(x):
    x = leaf(x)
    if x.sum() > 0:
        hidden = x * 2
        y = hidden.sin()
    else:
        hidden = x * 3
        y = hidden.cos()
    return x, hidden, y.sum()


def states_of(x):
    state, states = leaf(x[0]), []
    for row in x:
        state = (state * row).tanh()
        states.append(state)
    return state, states


def made_in_a_branch(x):
    _, hidden, y = hidden_of_either_side(x)
    return grad(y, hidden, materialize_grads=True)


def retained_after_a_branch(x):
    _, hidden, y = hidden_of_either_side(x)
    hidden.retain_grad()
    y.backward()
    return x if hidden.grad is None else hidden.grad


def hooked_after_a_branch(x):
    x, hidden, y = hidden_of_either_side(x)
    hidden.register_hook(lambda seed: seed * 3)
    return grad(y, x)


def item_of_a_list(x):
    last, states = states_of(x)
    first = states[0]
    return grad((last * first).sum(), first)


def piece_that_is_read_twice(x):
    pieces = leaf(x).split(2)
    first = pieces[0]
    return grad((first.sin() * pieces[0]).sum(), first)


def result_of_the_round_before(x):
    at = leaf(x[0])
    energy = at.sin().sum()
    for row in x:
        (slope,) = grad(energy + at.square().sum(), at)
        at = leaf(at - slope * row)
        energy = at.sin().sum()
    return at


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (made_in_a_branch, "another tensor"),
        (retained_after_a_branch, "on a branch"),
        (hooked_after_a_branch, "has a hook"),
        (item_of_a_list, "another tensor"),
        (piece_that_is_read_twice, "another tensor"),
        (result_of_the_round_before, "another tensor"),
    ],
)
def test_a_gradient_that_would_miss_uses_of_its_tensor_is_refused(model, message):
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(model, (INPUTS[0],), dynamic_shapes=ROWS)


@pytest.mark.parametrize("items_of", [lambda x: states_of(x)[1], lambda x: leaf(x).unbind()])
def test_each_item_has_the_gradient_of_what_is_computed_from_it(items_of):
    def model(x):
        return torch.stack([grad(item.sin().sum(), item)[0] for item in items_of(x)])

    result = popgen.export(model, (INPUTS[0],), dynamic_shapes=ROWS)
    for x in INPUTS:
        torch.testing.assert_close(result(x), model(x))


def detaches_each_round(x):
    state = torch.zeros(3)
    for row in x:
        state.detach_()
        state = (state + row).tanh()
    return state


def detaches_one_of_two(x):
    a = x * 2
    b = a if x.sum() > 0 else a * 2
    b.detach_()
    return a + b + x


def detaches_on_one_side(x):
    y = x * 2
    if x.sum() > 0:
        y.detach_()
    return y * x


def detaches_under_a_view(x):
    y = x * 2
    first = y[0]
    if x.sum() > 0:
        y.detach_()
    return y * first


def detaches_every_third_round(x):
    state = torch.zeros(3)
    for step, row in enumerate(x):
        if step % 3 == 0:
            state.detach_()
        state = (state + row).tanh()
    return state


def detaches_what_it_has_appended(x):
    state, states = torch.zeros(3), []
    for row in x:
        state.detach_()
        state = (state + row).tanh()
        states.append(state)
    return torch.stack(states)


@pytest.mark.parametrize(
    "function", [detaches_each_round, detaches_every_third_round, detaches_one_of_two, detaches_on_one_side]
)
def test_detaching_in_place_reaches_each_name_of_the_tensor(function):
    gradient_agrees(function)


@pytest.mark.parametrize(
    ("function", "message"),
    [(detaches_under_a_view, "on its base"), (detaches_what_it_has_appended, "in a later round")],
)
def test_detaching_in_place_is_refused_where_the_graph_would_lose_it(function, message):
    with pytest.raises(popgen.PopgenError, match=message):
        export_with_gradient(function)


class PopsFactor(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factors):
        ctx.factors = factors
        return x.clone()

    @staticmethod
    def backward(ctx, seed):
        return seed * ctx.factors.pop(), None


def test_a_backward_that_changes_shared_state_is_refused():
    def function(x):
        factors = [2.0, 3.0]
        return PopsFactor.apply(x, factors) + PopsFactor.apply(x.sin(), factors)

    with pytest.raises(popgen.PopgenError, match="outside its `ctx`"):
        export_with_gradient(function)


def test_a_total_that_starts_as_torch_tensor_is_added_to_in_place():
    def function(x):
        total, count, places = torch.tensor(0.0), torch.tensor(1), x.argmax(1).detach()
        for row in x:
            total += row.square().sum()
            if row[0] > 0:
                count += 1
                places += 1
        return total / count + x * places[:, None]

    gradient_agrees(function)


def test_data_is_changed_by_an_augmented_assignment_in_a_branch():
    def function(x):
        y = x * 2
        if x.sum() > 0:
            y.data += 1
        return y

    gradient_agrees(function)


def test_the_data_of_a_weight_is_changed_by_an_augmented_assignment_in_a_loop():
    class Adapts(torch.nn.Linear):
        def forward(self, x):
            for row in x:
                self.bias.data *= 0.5
                self.bias.data += row
            return super().forward(x)

    agrees(Adapts(3, 3), *INPUTS, dynamic_shapes=ROWS)


@pytest.mark.parametrize("measure", [torch.norm, lambda x: x.flatten().logcumsumexp(0)[-1]])
def test_a_condition_from_a_lowering_with_a_subgraph_is_joined_later(measure):
    def halved(x):
        if measure(x) > 2:
            return x / 2
        return None

    def function(x):
        for _ in range(len(x) // 2):
            smaller = halved(x)
            x = x.sin() if smaller is None else smaller
        return [x, x * 2][int(measure(x) > 1)]

    agrees(function, *INPUTS, dynamic_shapes=ROWS)
    gradient_agrees(function)


class Logs(torch.autograd.Function):
    calls = 0

    @staticmethod
    def forward(ctx, x, log):
        ctx.log = log
        return x.clone()

    @staticmethod
    def backward(ctx, seed):
        ctx.log.append(seed)
        Logs.calls += 1
        return seed * 2, None


def test_the_forward_pass_does_not_see_what_a_backward_logs():
    def function(x):
        log = []
        return Logs.apply(ChoosesFactor.apply(x), log) * (1 + len(log))

    gradient_agrees(function)


@pytest.mark.parametrize(
    "function",
    [lambda x: Logs.apply(Logs.apply(x, []), []), lambda x: torch.stack([Logs.apply(row, []) for row in x])],
)
def test_a_backward_that_counts_in_its_class_is_refused_if_it_runs_again(function):
    with pytest.raises(popgen.PopgenError, match="outside its `ctx`"):
        export_with_gradient(function)


@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("ask", [lambda y: y.requires_grad, lambda y: y.grad_fn is not None])
def test_a_question_about_the_result_of_a_tensor_that_a_branch_has_switched_is_refused(before, ask):
    @torch.enable_grad()
    def function(x):
        z = x.detach().clone().requires_grad_(before)
        if x.sum() > 0:
            z.requires_grad_(not before)
        y = z * 2
        return y * 2 if ask(y) else y

    with pytest.raises(popgen.PopgenError, match="a tensor that this one is computed from"):
        popgen.export(function, (INPUTS[0],), dynamic_shapes=ROWS)
