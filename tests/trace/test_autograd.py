"""Gradients that a model takes itself, against eager PyTorch."""

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad, functional, grad
from torch.autograd.functional import jacobian
from torch.nn import functional as F
from torch.utils import _pytree as pytree

import popgen

ROWS = ({0: "rows"},)
with torch.random.fork_rng():
    torch.manual_seed(0)
    NET = nn.Sequential(nn.Linear(3, 5), nn.Softplus(), nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 2))
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def leaf(x):
    return x.detach().requires_grad_()


def agrees(model, counts=(4, 1, 6)):
    result = popgen.export(model, (torch.randn(counts[0], 3),), dynamic_shapes=ROWS)
    for count in counts:
        x = torch.randn(count, 3)
        want = [torch.as_tensor(one).detach() for one in pytree.tree_leaves(model(x.clone())) if one is not None]
        got = [one for one in pytree.tree_leaves(result(x)) if one is not None]
        torch.testing.assert_close(got, want, atol=2e-5, rtol=2e-4)
    return result


class Cube(torch.autograd.Function):
    """Its `backward` is not the derivative, and applies the function again."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x**3

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0], output)

    @staticmethod
    def backward(ctx, seed):
        x, y = ctx.saved_tensors
        return seed * (y + Cube.apply(x.sin()))


@case
def forces(x):
    x.requires_grad_()
    energy = NET(x).sum(1)
    return energy, -grad(energy, x, torch.ones_like(energy))[0]


@case
def third_order(x):
    x = leaf(x)
    y = NET(x)
    for _ in range(3):
        (y,) = grad(y[:, 0].sum(), x, create_graph=True)
    return y


@case
def equal_tensors_have_their_own_gradients(x):
    x, other = leaf(x), leaf(x)
    a, b, copy = x * 2, x * 2, x.clone()
    return grad((a * b.sin() + copy * x + other.exp()).sum(), [a, b, copy, x, other, x.contiguous()])


@case
def several_outputs_and_parameters(x):
    y = NET(x)
    return grad([y, (y**2).sum()], list(NET.parameters()), [x[:, :2], None])


@case
def unused(x):
    x, other = leaf(x), leaf(x)
    y = (x.sin() + torch.ones_like(other) + other.detach()).sum()
    missing = grad(y, other, allow_unused=True, retain_graph=True)[0] is None
    return missing, grad(y, [x, other], materialize_grads=True)


@case
def batched_seeds(x):
    x = leaf(x)
    return grad(NET(x).sum(0), x, torch.eye(2), is_grads_batched=True)


@case
def flags(x):
    with torch.enable_grad():
        z = leaf(x)
        with torch.no_grad():
            hidden, view = z * 2, z[0]
        made, frozen = torch.ones(3, requires_grad=True), leaf(x).requires_grad_(False)
        written = x.clone()
        written[0] = made
        tensors = [
            x,
            z,
            z * 2,
            hidden,
            z.detach(),
            z.long(),
            NET(x),
            NET[0].bias,
            made,
            frozen,
            written,
            (z * 2).detach_(),
        ]
        tensors += torch.meshgrid(z[0], x[0], indexing="ij")
        return view.requires_grad, [(t.requires_grad, t.is_leaf, t.grad_fn is None) for t in tensors]


@case
def backward_accumulates(x):
    x = leaf(x)
    hidden = x.sin()
    hidden.retain_grad()
    before = x.grad is None
    (hidden**2).sum().backward()
    x.exp().backward(x.detach())
    return before, x.grad, hidden.grad


@case
def old_variables_and_cleared_parameters(x):
    NET.zero_grad()
    x = torch.autograd.Variable(x, requires_grad=True)
    NET(x).sum().backward()
    found = x.grad, NET[0].weight.grad
    NET.zero_grad()
    return found


@case
def descent_in_place(x):
    x = x.clone().requires_grad_()
    for step in range(3):
        (x.sin() * x).sum().backward()
        if step == 0:
            x.data -= 0.1 * x.grad
        else:
            with torch.no_grad():
                x -= 0.1 * x.grad
        x.grad.zero_()
    return x


@case
def writes_and_stops(x):
    x = leaf(x)
    y = x * x
    y[:, 0] *= 3
    y[:, 1:].add_(x[:, :1].cos())
    with torch.no_grad():
        scale = y.sum()
    (first,) = grad((y * scale).sum(), x, retain_graph=True)
    return grad((first * y).sum(), x)


@case
def custom_function_to_third_order(x):
    x = leaf(x / 3)
    found = [Cube.apply(x)]
    for _ in range(3):
        found += grad(found[-1].sum(), x, create_graph=True)
    return found


@case
def curvature_where_the_slope_is_zero(x):
    return functional.hessian(lambda r: ((F.softplus(r) - F.softplus(r.detach())) ** 2).sum(), x[0])


@case
def functional_products(x):
    def energy(at):
        return NET(at).square().sum()

    v = x.cos()
    found = functional.vjp(NET, x, v[:, :2]), functional.jvp(NET, x, v)
    return found, functional.hvp(energy, x, v), functional.vhp(energy, x, v)


@case
def functional_jacobians(x):
    def two(a, b):
        return NET(a) * b.sum(), b.sin()

    forward = jacobian(two, (x, x[0]), vectorize=True, strategy="forward-mode")
    return jacobian(two, (x, x[0])), jacobian(NET, x, vectorize=True), forward


@case
def functional_hessians(x):
    def energy(at):
        return NET(at).sum(0).prod()

    mixed = functional.hessian(energy, x, vectorize=True, outer_jacobian_strategy="forward-mode")
    return functional.hessian(energy, x), mixed


@case
def func_gradients(x):
    def loss(pair, scale, *, shift):
        return (pair["a"] * pair["b"].sin() * scale + shift).sum(), scale * 2

    value, pull_back = func.vjp(NET, x)
    both = func.grad_and_value(loss, (0, 1), has_aux=True)({"a": x, "b": x}, x[0], shift=1)
    return both, pull_back(value), func.grad(func.grad(lambda t: (t * x).sin().sum()))(x.sum())


@case
def func_jacobians(x):
    def two(a, b):
        return NET(a), (a * b).sin()

    return func.jacrev(two, (0, 1))(x, x[0]), func.jacfwd(two, (1, 0))(x, x[0]), func.jvp(NET, (x,), (x.cos(),))


@case
def laplacians(x):
    return func.vmap(func.hessian(NET))(x), func.vmap(func.jacfwd(func.jacfwd(NET)), out_dims=1)(x)


@case
def per_sample_parameter_gradients(x):
    def loss(parameters, row):
        return func.functional_call(NET, parameters, (row,)).square().sum()

    return func.vmap(func.grad(loss), (None, 1))(dict(NET.named_parameters()), x.T)


@case
def gradient_of_vmap(x):
    return func.grad(lambda at: func.vmap(lambda row: Cube.apply(row).cumsum(0) @ row)(at).sum())(x)


@case
def nested_derivatives_are_not_confused(x):
    def outer(a):
        return (a * func.grad(lambda b: (a * b * b).sum())(a)).sum()

    with torch.no_grad():
        hidden = func.grad(outer)(x)
    return func.grad(outer)(x), hidden.requires_grad, func.grad(outer)(x).requires_grad


@case
def batched_layers(x):
    def energy(row):
        wide = torch.cat([row, F.pad(row, (1, 0))]).softmax(0)[torch.tensor([0, 2, 2, 5])]
        image = F.conv1d(wide[None, None], NET[0].weight[:2, None], padding=1)
        square = torch.outer(row, row.flip(0)).tril() + torch.eye(3) * 9
        return (
            F.layer_norm(image, [4]).amax()
            + square.det() / 99
            + row.norm()
            + row.gather(0, row.argmax()[None])[0]
            + row.sort()[0][0]
        )

    return func.vmap(func.grad(energy))(x), func.vmap(func.jacrev(func.grad(energy)))(x)


@case
def tangent_of_a_strided_kernel(x):
    image = NET[2].weight.detach()[None, None, :, :4]
    kernel = x.sum(0)[None, None, :, None] * torch.arange(4)
    return func.jvp(lambda weight: F.conv2d(image, weight, stride=2, padding=1), (kernel,), (kernel.cos(),))


@case
def hessian_with_neighbours_chosen_under_no_grad(x):
    def energy(at):
        with torch.no_grad():
            near = (at[:, None] - at).square().sum(2) < 4
        return ((at @ at.T).sin() * near).sum()

    return func.hessian(energy)(x)


@case
def gradient_of_a_branch(x):
    x.requires_grad_()
    y = NET(x).sin() if (x * x).sum() > 9 else NET(x * 2).exp()
    (first,) = grad(y.sum(), x, create_graph=True)
    return y.requires_grad, grad(first.square().sum(), x)


@case
def gradient_inside_a_branch(x):
    x = leaf(x)
    energy = NET(x).sum()
    if grad(energy, x, retain_graph=True)[0].sum() > 0 or len(x) == 1:
        return grad(energy.square(), x)[0]
    return func.vmap(func.grad(lambda row: row.prod()))(x)


@case
def gradient_of_a_loop(x):
    x, state = leaf(x), torch.zeros(3)
    for row in x:
        state = (state + row).tanh()
    (first,) = grad(state.sum(), x, create_graph=True)
    return first, grad(first.square().sum(), x)


@case
def gradient_inside_a_loop(x):
    at = leaf(x)
    energies = NET(at)
    rows = torch.stack([grad(energies[i, 0], at, retain_graph=True)[0] for i in range(len(x))])
    for _ in range(len(x)):
        x = leaf(x)
        x = x - 0.1 * grad(NET(x).square().sum(), x)[0]
    return rows, x


@case
def gradient_through_an_inner_optimisation(x):
    start = at = leaf(x)
    for _ in range(len(x)):
        at = at - 0.1 * grad(NET(at).square().sum(), at, create_graph=True)[0]
    return grad(at.sin().sum(), start)


@case
def backward_inside_a_loop(x):
    for _ in range(len(x)):
        x = leaf(x)
        x.sin().sum().backward()
        x = x - 0.1 * x.grad
    return x


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_eager(name):
    agrees(CASES[name])


def test_vmap_of_derivatives_leaves_no_loop_and_takes_no_rows():
    result = agrees(func.vmap(func.hessian(NET)))
    assert "loop" not in [node.op for node in result.program.graph.walk()]
    assert result(torch.randn(0, 3)).shape == (0, 2, 3, 3)


class Residual(nn.Module):
    """The loss of a physics-informed network, which holds second derivatives."""

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 4), nn.SiLU(), nn.Linear(4, 1))

    def forward(self, x):
        x.requires_grad_()
        (slope,) = grad(self.net(x).sum(), x, create_graph=True)
        (bend,) = grad(slope[:, 0].sum(), x, create_graph=True)
        rows = func.vmap(func.jacrev(self.net))(x)
        return (bend[:, 0] - slope[:, 1]).square().mean() + (rows.sum() * self.net(x)).mean()


def test_the_exported_gradient_flows_through_the_models_own():
    model, x = Residual(), torch.randn(5, 3)
    result = popgen.export(model, (torch.randn(4, 3),), dynamic_shapes=ROWS, grad=["x", "parameters"])
    want = grad(model(leaf_x := leaf(x)), [leaf_x, *model.parameters()])
    torch.testing.assert_close(pytree.tree_leaves(result(x))[1:], list(want))


def test_a_training_step_trains_on_derivatives():
    model, x = Residual(), torch.randn(5, 3)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    step = popgen.export_training_step(model, (x,), optimizer=optimizer)
    for _ in range(3):
        optimizer.zero_grad()
        (loss := model(x.clone())).backward()
        optimizer.step()
        torch.testing.assert_close(step(x), loss.detach())


def test_verify_runs_the_model_with_autograd_and_leaves_no_gradient_behind():
    x = torch.randn(4, 3)
    popgen.export(
        lambda x: (NET(x.requires_grad_()).sum().backward(), x.grad)[1], (x,), dynamic_shapes=ROWS, verify=True
    )
    assert not x.requires_grad and x.grad is NET[0].bias.grad is None


def test_freezing_a_parameter_inside_the_model_leaves_the_users_own_alone():
    layer = nn.Linear(3, 2)
    result = popgen.export(lambda x: (layer.requires_grad_(False)(x), layer.bias.requires_grad), (torch.randn(4, 3),))
    assert layer.bias.requires_grad and not result(torch.randn(4, 3))[1]


def hooked(x):
    y = leaf(x) * 2
    y.register_hook(lambda seed: seed * 3)
    y.sum().backward()
    return y


def dual(x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(forward_ad.make_dual(x, x).sin()).tangent


def parameter_gradient(x):
    NET(x).sum().backward()
    return NET[0].bias.grad


def through_earlier_rounds(x):
    start = at = leaf(x)
    for _ in range(len(x)):
        at = at + grad(at.sin().sum(), start, create_graph=True)[0]
    return at


def sometimes_the_same_tensor(x):
    start = at = leaf(x)
    if x.sum() > 0:
        at = at * 2
    return grad((at * start.sin()).sum(), at)


def accumulated_in_a_loop(x):
    x = leaf(x)
    for i in range(len(x)):
        x[i].sin().sum().backward()
    return x.grad


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (through_earlier_rounds, "earlier rounds"),
        (sometimes_the_same_tensor, "another tensor"),
        (accumulated_in_a_loop, "on a loop"),
        (hooked, "has a hook"),
        (dual, "torch.func.jvp"),
        (parameter_gradient, "earlier calls"),
        (lambda x: func.jvp(torch.no_grad()(torch.sin), (x,), (x,)), "forward-mode"),
        (lambda x: func.jvp(lambda at: torch.no_grad()(torch.Tensor.add_)(at * 2, at), (x,), (x,)), "forward-mode"),
        (func.jacfwd(Cube.apply), "custom function `Cube`"),
        (lambda x: grad(x.sum(), x), "does not require grad"),
        (lambda x: grad(leaf(x).sum(), leaf(x)), "not have been used"),
        (func.vmap(func.grad(lambda r: (r * torch.rand(3)).sum()), randomness="same"), "draws anew"),
    ],
)
def test_what_is_not_computed_is_refused(model, message):
    with pytest.raises(popgen.PopgenError, match=message) as caught:
        popgen.export(model, (torch.randn(4, 3),), dynamic_shapes=ROWS)
    assert not isinstance(caught.value, popgen.InternalError)
