"""Branches and loops that are built through the back end give PyTorch's results and gradients in a lean file."""

import io

import numpy
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from popgen import ir as surface
from popgen.differentiate import gradients, remove_gradient_marks
from popgen.errors import LoweringError
from popgen.ir.backend import Backend
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.sizes import equal
from tests.ir import flow_programs as flows
from tests.ir.flow_programs import PROGRAMS, WRITING, Built, Eager, add, cut, less, mul, row, sin, total, trace
from tests.ir.programs import Written, floats
from tests.ir.random_flow import RandomProgram

CASES = [(4, 3, 2), (5, 2, 7), (1, 1, 1), (3, 4, 0), (2, 3, -2), (0, 3, 3), (3, 0, 2), (6, 5, 20)]


def name_of(program):
    return getattr(program, "__name__", None) or f"seed_{program.seed}"


def written(program, dtype=DType.float32, weights=None, **options):
    backend = Backend()
    outputs = trace(program, backend, dtype)
    finished = backend.finish([])
    for name, array in (weights or {}).items():
        finished.weights[name].array = array
    return Written(Builder(finished), outputs, **options)


def operators(graph):
    inner = (operators(one.g) for node in graph.node for one in node.attribute if one.HasField("g"))
    return [node.op_type for node in graph.node] + [name for names in inner for name in names]


def body_of(file):
    (loop,) = (node for node in file.model.graph.node if node.op_type == "Loop")
    return loop.attribute[0].g


def assert_same(got, wanted):
    for ours, theirs in zip(got, wanted, strict=True):
        assert ours.shape == theirs.shape
        numpy.testing.assert_allclose(ours, theirs.detach(), rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("program", [*PROGRAMS, *map(RandomProgram, range(12))], ids=name_of)
def test_results_agree(program):
    file = written(program)
    for n, m, k in CASES:
        assert_same(file.run(x=floats(n, m), k=k), program(Eager(), torch.tensor(floats(n, m)), k))


def with_gradient(loss):
    """A file that gives the loss and its gradient."""
    backend = Backend()
    backend.set_differentiating(True)
    value = trace(loss, backend, DType.float64)
    ir = Builder(backend.finish([]))
    ir.graph.outputs = [value, *gradients(ir, value, ir.graph.inputs[:1])]
    remove_gradient_marks(ir.program)
    return Written(ir, ir.graph.outputs)


@pytest.mark.parametrize("program", [*PROGRAMS, *map(RandomProgram, range(12))], ids=name_of)
def test_gradients_agree(program):
    def loss(d, x, k):
        result = total(d, x)
        for output in program(d, x, k):
            if "float" in str(output.dtype):
                result = add(d, result, total(d, sin(d, output)))
        return result

    file = with_gradient(loss)
    for n, m, k in CASES:
        x = torch.tensor(floats(n, m)).double().requires_grad_()
        value = loss(Eager(), x, k)
        assert_same(file.run(x=x.detach(), k=k), [value, *torch.autograd.grad(value, x)])


def test_the_gradient_of_rows_that_a_loop_reads_is_scattered_once():
    def loss(d, x, k):
        return total(d, *d.loop(k, lambda i, h: [sin(d, add(d, h, row(d, x, i)))], [d.aten("sum.dim_IntList", x, [0])]))

    file = with_gradient(loss)
    assert operators(file.model.graph).count("ScatterElements") == file.operators.count("ScatterElements") == 1


def test_the_backward_pass_sees_the_random_numbers_of_the_forward_pass():
    """The loss is linear in `x`, so it equals the sum of `x` times its gradient, whatever is drawn."""

    def loss(d, x, k):
        def dropped(h):
            return add(d, d.aten("dropout.default", h, 0.3, True), x)

        def inner(j, h):
            return d.branch(less(d, d.size("mod", j, 3), 1), lambda: [dropped(dropped(h))], lambda: [dropped(h)])

        def outer(i, h):
            return [dropped(*d.loop(i, inner, [dropped(h)]))]

        return total(d, *d.branch(less(d, 0, k), lambda: d.loop(k, outer, [dropped(x)]), lambda: [dropped(x)]))

    file, x = with_gradient(loss), floats(6, 5).astype("float64")
    for k in (0, 1, 5):
        (value, gradient), (other, _) = (file.run(x=x, k=k) for _ in range(2))
        assert value == pytest.approx((x * gradient).sum()) and value != other


@pytest.mark.parametrize("program", [flows.pieces_of_many_lengths, flows.written_rows, flows.stacked_rows])
@pytest.mark.parametrize(("dtype", "opset"), [(DType.complex64, 20), (DType.float32, 17)])
def test_legalisation_reaches_collected_results(program, dtype, opset):
    file = written(program, dtype, opset=opset)
    for k in (0, 3):
        x = torch.tensor(floats(4, 3, 2)) / 8
        x = torch.view_as_complex(x) if dtype is DType.complex64 else x[..., 0]
        wanted = [torch.view_as_real(y) if y.is_complex() else y for y in program(Eager(), x, k)]
        got = file.run(x=torch.view_as_real(x) if x.is_complex() else x, k=k)
        assert_same([y for y in got if y.size], [y for y in wanted if y.numel()])


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_file_can_be_loaded_again(program, tmp_path):
    (path := tmp_path / "flow.onnx").write_bytes(written(program).bytes)
    surface.load(path).save(again := io.BytesIO())
    session = onnxruntime.InferenceSession(again.getvalue())
    for n, m, k in CASES[:4]:
        got = session.run(None, {"x": floats(n, m), "k": numpy.array(k)})
        assert_same(got, program(Eager(), torch.tensor(floats(n, m)), k))


def test_pieces_cross_the_blocks_of_every_level():
    def program(d, x, k):
        return d.loop(k, lambda i: [mul(d, cut(d, x, 0, d.size("mod", i, 3)), d.tensor(i))], joined=[(0, [0, 2])])

    file = written(program)
    assert operators(file.model.graph).count("Loop") == 4
    for k in (8, 9, 64, 65, 512, 513, 1300):
        assert_same(file.run(x=floats(2, 2), k=k), program(Eager(), torch.tensor(floats(2, 2)), k))


def test_pieces_of_one_length_are_stacked():
    names = operators(written(flows.a_count_and_a_condition).model.graph)
    assert names.count("Loop") == 1


def test_pieces_must_agree_in_their_other_sizes():
    def program(d, x, k):
        return d.loop(k, lambda i: [cut(d, x, i, None)], joined=[(1, None)])

    with pytest.raises(Exception, match="the same other sizes"):
        written(program).run(x=floats(3, 2), k=2)


@pytest.mark.parametrize("program", WRITING)
def test_a_tensor_that_is_only_written_is_not_carried(program):
    graph = written(program).model.graph
    bodies = [one.g for node in graph.node if node.op_type == "Loop" for one in node.attribute]
    shapes = [[size.dim_param for size in port.type.tensor_type.shape.dim] for body in bodies for port in body.input]
    assert bodies and ["n", "m"] not in shapes


def test_dead_and_unchanged_values_are_not_carried():
    body = body_of(written(lambda d, x, k: flows.stacked_rows(d, x, k)[:2]))
    assert (len(body.input), len(body.output)) == (3, 2)


def test_branches_that_compute_nothing_leave_no_if():
    def program(d, x, k):
        return d.branch(less(d, k, 2), lambda: [x, sin(d, x)], lambda: [x, mul(d, x, x)])[:1]

    assert written(program).operators == ["Identity"]
    assert "If" not in written(flows.sides_that_only_pick).operators
    assert "If" not in written(flows.a_constant_flag).operators


def test_a_flag_on_sizes_is_one_comparison():
    assert written(flows.repeated_and_constant_outputs).operators[:4] == ["Reshape", "Less", "Squeeze", "If"]


def test_sizes_that_differ_alike_share_a_symbol_with_the_example_of_the_side_taken():
    backend = Backend()
    d, x = Built(backend), backend.input("x", DType.float32, [backend.symbol("n", 4, 2, 9)])
    flag = backend.input("flag", DType.bool, [])
    a, b, c = d.branch(flag, lambda: [cut(d, x, 1, None)] * 2 + [x], lambda: [x, sin(d, x), x])
    assert a.shape == b.shape != c.shape == x.shape
    assert (a.shape[0].example, a.shape[0].low, a.shape[0].high) == (3, 1, 9)


def test_a_subgraph_that_a_node_holds_cannot_be_reopened():
    backend = Backend()
    backend.open_graph()
    graph = backend.close_graph([])
    backend.join_branches(backend.input("flag", DType.bool, []), graph, graph)
    with pytest.raises(LoweringError, match="only a closed subgraph"):
        backend.reopen_graph(graph)


def checking_side(d, x, k):
    d.branch(less(d, k, 2), lambda: d.check(d.size("less", x.shape[0], 3)) or [], list)
    return [x]


def failing_side(d, x, k):
    return d.branch(less(d, 1, k), lambda: [sin(d, x)], lambda: d.check(0) or [x])


def checking_loop(d, x, k):
    def body(i):
        return d.branch(less(d, 2, i), lambda: d.check(0) or [], list)

    d.loop(d.size("sub", x.shape[0], k), body)
    return [x]


def failing_loop(d, x, k):
    return d.loop(d.size("sub", 2, k), lambda i, h: d.check(0) or [h], [x])


@pytest.mark.parametrize("program", [checking_side, failing_side, checking_loop, failing_loop])
def test_a_check_fires_only_where_its_subgraph_runs(program):
    file, x = written(program), floats(4, 3)
    assert_same(file.run(x=x, k=2), program(Eager(), torch.tensor(x), 2))
    with pytest.raises(Exception, match="failed: the check"):
        file.run(x=x, k=0)
    assert written(program, check_assumptions=False).run(x=x, k=0)[0].shape == (4, 3)


@pytest.mark.parametrize("flag", ["input", "weight"])
@pytest.mark.parametrize("fault", ["gather", "divide", "size", "check", "reshape"])
def test_a_side_that_fails_on_stored_numbers_does_not_stop_the_file_from_loading(flag, fault):
    def program(d, x, k):
        table, stored = d.backend.weight("table", DType.float32, [3]), d.backend.weight("stored", DType.int64, [])

        def then():
            number = d.item(stored)
            zero = d.size("sub", number, 7)
            if fault == "check":
                d.check(zero)
            return {
                "gather": lambda: [row(d, table, number)],
                "divide": lambda: [
                    total(d, mul(d, table, d.aten("floor_divide.default", stored, d.tensor(zero, "int64"))))
                ],
                "size": lambda: [d.tensor(d.size("floordiv", x.shape[0], zero))],
                "check": lambda: [total(d, sin(d, x))],
                "reshape": lambda: [total(d, d.aten("view.default", table, [number, 1]))],
            }[fault]()

        test = less(d, k if flag == "input" else d.item(stored), 3)
        return d.branch(test, then, lambda: [total(d, x)])

    file = written(program, weights={"table": floats(3), "stored": numpy.array(7)})
    assert_same(file.run(x=floats(4, 3), k=7), [torch.tensor(floats(4, 3)).sum()])


def test_work_that_is_the_same_in_each_round_is_done_once_unless_it_can_fail():
    def program(d, x, k):
        def body(i, h):
            square = d.aten("mm.default", d.aten("t.default", x), x)
            return [sin(d, add(d, d.aten("mm.default", h, square), row(d, x, 2)))]

        return d.loop(k, body, [x])

    file = written(program)
    names = operators(body_of(file))
    assert "Transpose" not in names and names.count("MatMul") == 1 and "Gather" in names
    for n, k in ((4, 3), (1, 0)):
        assert_same(file.run(x=floats(n, 3), k=k), program(Eager(), torch.tensor(floats(n, 3)), k))


def test_patterns_apply_inside_subgraphs():
    def program(d, x, k):
        def body(i, h):
            return [sin(d, d.aten("t.default", d.aten("t.default", mul(d, h, 1))))]

        return d.loop(k, body, [x])

    assert operators(body_of(written(program))) == ["Sin", "Identity"]


def test_a_counted_loop_runs_on_the_reference_evaluator():
    x, file = floats(4, 3), written(flows.stacked_rows)
    got = ReferenceEvaluator(file.model).run(None, {"x": x, "k": numpy.array(3)})
    assert_same(got[:2], flows.stacked_rows(Eager(), torch.tensor(x), 3)[:2])


def test_a_choice_between_two_numbers_keeps_their_dtype():
    """A spec's `when` may give an argument as it came, and a number that stands for a tensor is weak."""
    ir, sides = Builder(), []
    flag = ir.input("flag", DType.bool, [])
    for number in (0.1, 0.2):
        ir.open_graph()
        sides.append(ir.close_graph([ir.wrap(number)]))
    file = Written(ir, ir.join_branches(flag, *sides))
    assert "If" not in file.operators
    assert [file.run(flag=taken)[0].item() for taken in (True, False)] == [0.1, 0.2]


def test_a_number_that_is_an_output_keeps_its_dtype_behind_a_check():
    ir = Builder()
    ir.check(equal(ir.input("x", DType.float32, [ir.symbol("n", 2)]).shape[0], 2), "n == 2")
    assert Written(ir, [ir.wrap(0.1)]).run(x=floats(2))[0].item() == 0.1


def chain_of(depth, innermost=lambda d, x, k: [x]):
    def program(d, x, k, level=0):
        if level == depth:
            return innermost(d, x, k)
        return d.branch(less(d, k, level), lambda: [x], lambda: program(d, sin(d, x), k, level + 1))

    return program


@pytest.mark.parametrize(
    "program", [chain_of(30), chain_of(28, lambda *given: flows.pieces_of_many_lengths(*given)[2:3])]
)
def test_the_deepest_nesting_runs(program):
    assert_same(written(program).run(x=floats(4, 3), k=40), program(Eager(), torch.tensor(floats(4, 3)), 40))


@pytest.mark.parametrize("depth", [31, 150])
def test_deeper_nesting_is_refused(depth):
    with pytest.raises(LoweringError, match=f"nested {depth} deep.*elif"):
        written(chain_of(depth))
