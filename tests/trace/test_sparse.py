"""Sparse tensors, as weights and built from edge lists."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils import _pytree as pytree

import popgen
from tests.trace.checking import operators

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
SIZES = ({1: "edges"}, {0: "edges"}, {0: "nodes"})


def graph(nodes, edges):
    """An edge list, with repeated edges where there are enough of them."""
    return torch.randint(nodes, (2, edges)), torch.randn(edges), torch.randn(nodes, 3)


def opened(result):
    """Each sparse tensor as the dense tensors that make it up."""

    def parts(x):
        if x.layout is torch.sparse_csr:
            return x.crow_indices(), x.col_indices(), x.values(), x.shape
        return (x._indices(), x._values(), x.is_coalesced(), x.shape) if x.is_sparse else x

    return pytree.tree_map_only(torch.Tensor, parts, result)


def same(model, example, *others, **options):
    result = popgen.export(model, example, **options)
    for args in (example, *others):
        want = [torch.as_tensor(x).detach() for x in pytree.tree_leaves(model(*args))]
        torch.testing.assert_close(list(map(torch.as_tensor, pytree.tree_leaves(result(*args)))), want, equal_nan=True)
    return result


def on_edges(use):
    return lambda edges, weights, x: use(torch.sparse_coo_tensor(edges, weights, (x.shape[0], x.shape[0])), x)


def csr(a):
    return a.to_sparse_csr()


USES = {
    "products": lambda a, x: (torch.sparse.mm(a, x), a.mm(x), a @ x[:, 0], torch.spmm(a.t(), x), csr(a) @ x),
    "dense first": lambda a, x: (x.T @ a, x.T[None] @ a, x[:, 0] @ a, F.linear(x.T, a), F.linear(a, x.T, x[0])),
    "addmm": lambda a, x: (torch.addmm(x, a, x, beta=0.5, alpha=2), torch.sparse.addmm(x[0], a, x)),
    "reductions": lambda a, x: [torch.sparse.mm(csr(a), x, kind) for kind in ("sum", "mean", "amax", "amin")],
    "coalesce": lambda a, x: (a.coalesce(), a.coalesce().values(), a.t().coalesce(), a._nnz(), a.to_dense()),
    "layouts": lambda a, x: (csr(a), csr(a).to_sparse(), csr(csr(a).t()), csr(a).t().to_dense(), csr(a).t() @ x),
    "scaling": lambda a, x: [y.coalesce() for y in (2 * a, a / 3, -a, a * x[:, :1], x[:, 0] * a, a * x.sum())],
    "functions": lambda a, x: (a.relu(), a**2, a.abs(), a.double().coalesce(), csr(a).tanh()),
    "sums": lambda a, x: (torch.sparse.sum(a), torch.sparse.sum(a, 1), torch.sparse.sum(a, [0, 1]), a.sum(0), a.sum()),
    "softmax": lambda a, x: (torch.sparse.softmax(a, 1), torch.sparse.log_softmax(a, 0)),
    "add": lambda a, x: ((a + a.t()).coalesce(), a.coalesce() - a.t().coalesce(), x @ x.T + a, (a + a) @ x),
    "two sparse factors": lambda a, x: (torch.sparse.mm(a, a.t()), (csr(a) @ csr(a)).to_dense()),
    "from dense": lambda a, x: (
        x.relu().to_sparse(),
        csr(x.relu()),
        x.relu().to_sparse(1),
        (x @ x.T).sparse_mask(a.coalesce()),
    ),
    "dense axes": lambda a, x: [f(x.relu().to_sparse(1), 1) for f in (torch.sparse.sum, torch.sparse.softmax)],
    "batch": lambda a, x: torch.bmm(torch.stack([x, -x]).relu().to_sparse(), x[:1].expand(2, 3, 3)),
    "from pointers": lambda a, x: torch.sparse_csr_tensor(*opened(csr(a))[:3], a.shape) @ x,
    "inferred sizes": lambda a, x: torch.sparse_coo_tensor(a._indices(), a._values()).to_dense(),
}


@pytest.mark.parametrize("name", USES)
def test_a_tensor_from_an_edge_list_at_any_size(name):
    model = on_edges(lambda a, x: opened(USES[name](a, x)))
    same(model, graph(4, 9), graph(7, 30), graph(9, 2), graph(1, 1), graph(3, 0), dynamic_shapes=SIZES)


@pytest.mark.parametrize("name", ["products", "dense first", "addmm", "scaling", "softmax", "sums"])
def test_gradients_reach_the_values_and_the_dense_factor(name):
    def loss(a, x):
        results = pytree.tree_leaves(USES[name](a, x))
        return sum((y.coalesce().values() if y.is_sparse else y).sin().sum() for y in results[:3])

    result = popgen.export(on_edges(loss), graph(4, 9), dynamic_shapes=SIZES, grad=["weights", "x"], verify=True)
    result.verify(graph(6, 20))


def test_gradients_of_reductions_go_to_the_first_of_equal_terms():
    """Each row has entries, since PyTorch's own gradient writes out of bounds for one that has none."""
    pointers, columns = torch.tensor([0, 3, 5, 6]), torch.tensor([0, 1, 2, 0, 2, 1])

    def model(weights, x):
        a = torch.sparse_csr_tensor(pointers, columns, weights, (3, 3))
        return sum(torch.sparse.mm(a, x, kind).sin().sum() for kind in ("sum", "mean", "amax", "amin"))

    result = popgen.export(model, (torch.randn(6), torch.randn(3, 4)), grad=["weights", "x"], verify=True)
    result.verify((torch.ones(6), torch.randn(3, 4).sign()))


class Layer(nn.Module):
    def __init__(self, edges):
        super().__init__()
        self.layer, self.edges = nn.Linear(3, 3), nn.Buffer(edges)

    def forward(self, x):
        return torch.sparse.mm(self.edges.to(x.device), self.layer(x)) + self.edges.t() @ x


@pytest.mark.parametrize("convert", [lambda a: a, torch.Tensor.coalesce, csr, torch.Tensor.to_sparse_csc])
@pytest.mark.parametrize("count", [0, 100])
def test_a_sparse_weight_is_stored_as_its_entries(convert, count):
    edges, weights, x = graph(2000, count)
    model = Layer(convert(torch.sparse_coo_tensor(edges, weights, (2000, 2000))))
    result = same(model, (x,), (torch.randn(2000, 3),), verify=True, opset_version=17)
    assert not count or "edges.values" in result.program.weights
    sizes = [value.shape for node in result.program.graph.walk() for value in node.outputs]
    assert max(torch.Size(shape).numel() for shape in sizes) <= 2000 * 3


@pytest.mark.filterwarnings("ignore:torch.sparse.SparseTensor")
def test_the_old_constructor():
    def model(edges, weights, x):
        return torch.sparse.FloatTensor(edges, weights, torch.Size([4, 4])) @ x

    same(model, graph(4, 9), graph(4, 2), dynamic_shapes=(*SIZES[:2], None))


def test_writes_to_the_parts_reach_the_tensor():
    def use(a, x):
        a = csr(a)
        copy = a * 1
        a.values().mul_(2)
        a.col_indices().copy_(3 - a.col_indices())
        return a @ x, copy @ x

    same(on_edges(use), graph(4, 9))


def test_a_custom_gradient_may_use_a_sparse_argument():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, x):
            ctx.a = a
            return a @ x

        @staticmethod
        def backward(ctx, gradient):
            return None, 2 * ctx.a.t() @ gradient

    model = on_edges(lambda a, x: Product.apply(a, x).sin().sum())
    popgen.export(model, graph(4, 9), grad="x", verify=True)
    with pytest.raises(popgen.PopgenError, match="gradient cannot be followed"):
        popgen.export(model, graph(4, 9), grad="weights")


def test_sparse_tensors_in_branches_and_loops():
    def use(a, x):
        if not a.is_coalesced():
            a = a.coalesce()
        for _ in range(x.shape[0]):
            x = ((a.t() if x.sum() > 0 else a * 2) @ x).tanh()
        return x, a.values()

    result = same(on_edges(use), graph(4, 9), graph(3, 1), graph(6, 20), dynamic_shapes=SIZES)
    assert {"if", "loop"} <= set(operators(result))


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda a, x: a, "cannot return"),
        (lambda a, x: a[0], "index a sparse"),
        (lambda a, x: a.mul_(2).to_dense(), "`mul_`"),
        (lambda a, x: torch.cat([a, a]).to_dense(), "sparse tensor"),
        (lambda a, x: (a + a.t())._values(), "another order"),
        (lambda a, x: a.values(), "not coalesced"),
        (lambda a, x: torch.div(a, 2, rounding_mode="floor").to_dense(), "these arguments"),
    ],
)
def test_all_else_is_refused(use, cause):
    with pytest.raises(popgen.PopgenError, match=rf"(?s)test_sparse.py.*{cause}.*a-sparse-tensor-is-refused"):
        popgen.export(on_edges(use), graph(4, 9))


def test_a_gradient_that_would_need_the_dropped_zeros_is_refused():
    x, y = torch.randn(3, 3).relu(), torch.randn(3, 3)
    popgen.export(lambda x, y: torch.sparse.mm(x.to_sparse(), y).sum(), (x, y), grad=["x", "y"], verify=True)
    popgen.export(lambda x, y: (x.to_sparse() @ y).sum(), (x, y), grad="y", verify=True)
    with pytest.raises(popgen.PopgenError, match="zeros that `to_sparse` has dropped"):
        popgen.export(lambda x, y: (x.to_sparse() @ y).sum(), (x, y), grad="x")
