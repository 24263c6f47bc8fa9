"""The driver applies a target's rewrites until the graph is legal."""

import pytest
import torch

import popgen
from popgen.errors import InternalError, PopgenError, SpecError
from tests.targets.folders import IMPORTS, YAML, operators, target

X = torch.tensor([0.5, -1.0, 2.0])
NEGATION = "rewrite(op.neg)(lambda x: 0 - x)\n"
# With no shared expansion for them, these stay illegal unless a test's own rules rewrite them.
OWN = "first: {inputs: {x: T}, dtypes: {T: [float]}, shape: same}\nsecond: {inputs: {x: T}, dtypes: {T: [float]}, shape: same}\n"  # noqa: E501


def exported(tmp_path, function, rules, x=X, yaml=YAML, **options):
    return popgen.export(function, (x,), target=target(tmp_path / "tiny", rules, yaml), **options)


def refusal(tmp_path, function, rules, **options):
    with pytest.raises(PopgenError) as caught:
        exported(tmp_path, function, rules, **options)
    assert not isinstance(caught.value, InternalError)
    return str(caught.value)


def with_own_operators(tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/operators.yaml").write_text(OWN)
    return YAML + "  first second: none\n"


def test_what_a_rule_builds_is_rewritten_in_turn(tmp_path):
    rules = NEGATION + "rewrite(op.sigmoid)(lambda x: 1 / (1 + op.exp(-x)))"
    result = exported(tmp_path, torch.sigmoid, rules, verify=True)
    assert operators(result) == ["sub", "exp", "add", "div"]


def test_rules_are_tried_by_priority_then_in_order_until_one_does_not_decline(tmp_path):
    rules = """
        rewrite(op.neg)(lambda x: 0 - x)
        rewrite(op.neg, priority=1)(lambda x: x * -1 if x.rank == 2 else None)
        rewrite(op.neg)(lambda x: x / -1)
        rewrite(op.neg, priority=2, dtypes="integer")(lambda x: x - x - x)
    """
    assert operators(exported(tmp_path, torch.neg, rules, verify=True)) == ["sub"]
    assert operators(exported(tmp_path, torch.neg, rules, X[None], verify=True)) == ["mul"]
    assert operators(exported(tmp_path, torch.neg, rules, X.long(), verify=True)) == ["sub", "sub"]


def test_a_remedy_keeps_its_own_operator_and_follows_an_option(tmp_path):
    rules = """
        @rewrite(op.log, on="legal")
        def mended(x):
            if option("assume_finite"):
                return None
            note("the logarithm is mended")
            return kept([op.max(x, x * 1)])
    """
    result = exported(tmp_path, torch.log, rules, X.abs(), verify=True)
    assert operators(result) == ["mul", "max", "log"] and "the logarithm is mended, at" in str(result)
    assert operators(exported(tmp_path, torch.log, rules, assume_finite=True)) == ["log"]


def test_a_rule_for_any_operator_widens(tmp_path):
    rules = 'rewrite("*", dtypes=["bfloat16"], priority=1)(lambda *_: computed_in(DType.float32))'
    result = exported(tmp_path, torch.exp, rules, X.bfloat16(), verify=True)
    assert operators(result) == ["cast", "exp", "cast"] and result(X.bfloat16()).dtype == torch.bfloat16


def test_a_fusion_looks_at_the_nodes_that_made_its_operands(tmp_path):
    rules = """
        @rewrite(op.mul, stage="fuse", group="exponents")
        def product_of_powers(a, b):
            left, right = made_by(a, op.exp), made_by(b, op.exp)
            if left is None or right is None or a is b or uses(a) > 1:
                return None
            return op.exp(left[0] + right[0])
    """

    def product(x):
        return x.exp() * (x * 2).exp()

    def shared(x):
        power = x.exp()
        return power * (x * 2).exp(), power

    assert operators(exported(tmp_path, product, rules, verify=True)) == ["mul", "add", "exp"]
    assert operators(exported(tmp_path, product, rules, optimize=False)) == ["exp", "mul", "exp", "mul"]
    assert operators(exported(tmp_path, shared, rules)) == ["exp", "mul", "exp", "mul"]


def test_a_users_specs_rewrite_for_the_default_target_with_loops_and_several_results(tmp_path):
    (specs := tmp_path / "rules.py").write_text(
        IMPORTS
        + """
@rewrite(op.top_k, stage="fuse")
def smallest(x, k, *_, axis, largest):
    if largest:
        return None
    values, indices = op.top_k(-x, k, axis)
    return -values, indices

@rewrite(op.cum_sum, stage="fuse")
def running(x, *_):
    total = op.expand(constant(0, x.dtype), x.shape[1:])
    for i in loop(x.shape[0]):
        total = total + op.gather(x, i)
        totals = stacked(total)
    return totals
"""
    )
    result = popgen.export(lambda x: x.cumsum(0).topk(2, largest=False), (X,), specs=specs, verify=True)
    assert "loop" in operators(result) and "cum_sum" not in operators(result) and operators(result).count("neg") == 2


def test_one_error_lists_every_illegal_node_with_its_line(tmp_path):
    def model(x):
        y = x.neg()
        z = y.sigmoid()
        return z.neg() + x.relu()

    rules = """
        rewrite(op.neg)(lambda x: op.first(x))
        rewrite(op.sigmoid)(lambda x: op.second(x))

        @rewrite(op.relu)
        def relu(x):
            refuse("relu is not offered.")
    """
    lines, first = refusal(tmp_path, model, rules, yaml=with_own_operators(tmp_path)).splitlines(), model.__code__
    wanted = [(1, "no `first` in float32"), (2, "no `second`"), (3, "from the rule `neg`"), (3, "relu is not offered")]
    for line, (offset, text) in zip(lines[:-1], wanted, strict=True):
        assert f"test_rewrites.py:{first.co_firstlineno + offset} in" in line and text in line


def test_an_illegal_node_names_the_opset_that_has_it(tmp_path):
    yaml = with_own_operators(tmp_path).replace("first second: none", "first: {since: 22}") + "opsets: [17, 28]"
    rules = "rewrite(op.neg)(lambda x: op.first(x))"
    assert "Export with opset_version=22" in refusal(tmp_path, torch.neg, rules, yaml=yaml)
    assert operators(exported(tmp_path, torch.neg, rules, yaml=yaml, opset_version=22)) == ["first"]


@pytest.mark.parametrize("operand", ["x", "x * 2"], ids=["the same node", "ever new nodes"])
def test_a_cycle_of_rules_is_named(tmp_path, operand):
    rules = f"""
        rewrite(op.neg)(lambda x: op.first(x))

        @rewrite(op.first)
        def there(x):
            return op.second({operand})

        @rewrite(op.second)
        def back(x):
            return op.first(x)
    """
    message = refusal(tmp_path, torch.neg, rules, yaml=with_own_operators(tmp_path))
    assert "cycle" in message and "`there` (first) -> `back` (second)" in message and "`neg`" not in message


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("lambda x: op.cast(x, DType.int64)", "gives int64[3], but `neg` gives float32[3]"),
        ("lambda x: [x, x]", "gives float32[3] and float32[3]"),
        ("lambda x: node_output() * 1", "builds on the node that it replaces"),
        ("lambda x: x if option('assume_finit') else None", "did you mean `assume_finite`"),
    ],
)
def test_a_faulty_rule_is_named(tmp_path, rule, message):
    assert message in refusal(tmp_path, torch.neg, f"rewrite(op.neg)({rule})")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("rewrite(op.gelu)(lambda x: x)", "leaves out `approximate`"),
        ("rewrite(op.neg)(lambda x, y: x)", "nothing to pass for `y`"),
        ("rewrite(op.negg)(lambda x: x)", "did you mean `neg`"),
        ("rewrite(op.neg, dtypes='flaot')(lambda x: x)", "did you mean `float`"),
        ("rewrite(op.neg, on='always')(lambda x: x)", "one of illegal, legal, any"),
        ("rewrite(op.neg)(lambda x: x.rank)", "the result must be"),
        ("spec('relu')(lambda x: kept())", "only in a `@rewrite`"),
    ],
)
def test_the_checker_places_a_mistake_in_a_rule(tmp_path, rules, message):
    with pytest.raises(SpecError, match=r"rules\.py:4:\d+: error") as caught:
        exported(tmp_path, torch.neg, rules)
    assert message in str(caught.value)


def test_a_stage_that_no_step_applies_is_an_error(tmp_path):
    assert "did you mean `fuse`" in refusal(tmp_path, torch.neg, "rewrite(op.neg, stage='fusee')(lambda x: x)")
