"""A linked C++ program goes from aten calls to the same legal graph as the driver in Python."""

import os
import sys

import pytest
import torch

import popgen
from popgen import _paths, native
from tests.native.test_package import run
from tests.targets.folders import YAML, target

pytestmark = pytest.mark.xdist_group("cpp")

OPERATORS = """
first: &unary {inputs: {x: T}, dtypes: {T: [float]}, shape: same}
second: *unary
third: {<<: *unary, doc: It is never legal.}
"""
LEGAL = """\
  first second third: none
  concat gather expand: float32
options: {form: twice, gain: 2}
after: {legalise: [{rules: late}]}
"""
RULES = """
    rewrite("*", dtypes="bfloat16", priority=1)(lambda *_: computed_in(DType.float32))
    rewrite(op.neg)(lambda x: 0 - x)
    rewrite(op.sigmoid)(lambda x: 1 / (1 + op.exp(-x)))
    rewrite(op.sin)(lambda x: op.first(x))
    rewrite(op.first)(lambda x: op.second(x * 2))
    rewrite(op.second)(lambda x: op.first(x))
    rewrite(op.cos)(lambda x: op.third(x))
    rewrite(op.tan)(lambda x: kept([op.concat([x, x], 0)]))
    rewrite(op.asin)(lambda x: rebuilt([op.cast(x, DType.float64)], [x.dtype]))
    rewrite(op.acos)(lambda x: kept())
    rewrite(op.atan)(lambda x: op.concat([x, op.expand(constant(0, x.dtype), [1, 2])], 0))
    rewrite(op.div, stage="late")(lambda a, b: -kept() * option("gain") if option("form") == "twice" else None)

    @rewrite(op.tanh)
    def tanh(x):
        refuse("no tanh here.")

    @rewrite(op.log, on="legal")
    def mended(x):
        if option("assume_finite") or is_weight(x) or not is_legal(op.max, node_dtype()):
            return None
        note(f"mended {int(fixed_random() * 2**53)}")
        return kept([op.max(x, rounded(0.1, x.dtype))])

    @rewrite(op.mul, stage="fuse")
    def product_of_powers(a, b):
        left, right = made_by(a, op.exp), made_by(b, op.exp)
        if left is None or right is None or a is b or uses(a) > 1:
            return None
        return op.exp(left[0] + right[0])

    @rewrite(op.concat, stage="fuse")
    def flattened(parts, axis):
        inner = made_by(parts[0], op.concat)
        return None if inner is None or inner[1] != axis else op.concat(inner[0] + parts[1:], axis)

    @rewrite(op.cum_sum)
    def running(x, *_):
        total = op.expand(constant(0, x.dtype), x.shape[1:])
        for i in loop(x.shape[0]):
            total = total - op.neg(op.gather(x, i))
            totals = stacked(total)
        return totals
"""
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user CXX)
find_package(popgen REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE popgen::popgen)
popgen_generate(user TARGET tiny)
"""
PROGRAM = """
#include <iostream>
#include <popgen/custom_target.h>
#include <popgen/popgen.h>

using namespace popgen;

void print(const Graph& graph) {
  for (const Node* node : graph.nodes) {
    if (const Boxed* body = node->find("body")) print(body->graph());
    std::cout << node->op << type_text(node->outputs[0]) << '\\n';
  }
}

int main(int, char** words) {
  const std::string mode = words[1];
  const Table table;
  Builder ir;
  const auto call = [&](const std::string& name, List<Boxed> arguments) {
    ++ir.origin;
    return table.lower(ir, "aten::" + name, arguments).value();
  };
  const Value x = ir.input("x", DType::float32, {ir.symbol("n"), 2}), half = ir.input("half", DType::bfloat16, {2});
  if (mode == "cycle") {
    ir.set_outputs({call("sin.default", {x})});
  } else if (mode.ends_with("tan") || mode == "asin" || mode == "acos") {
    ir.set_outputs({call(mode + ".default", {x})});
  } else if (mode == "illegal") {
    ir.set_outputs({call("cos.default", {x}), call("tanh.default", {x})});
  } else {
    const Value left = call("exp.default", {x}), right = call("exp.default", {call("sigmoid.default", {x})});
    const Value y = call("cumsum.default", {call("log.default", {call("mul.Tensor", {left, right})}), 0, None()});
    const Value z = call("cat.default", {List<Value>{call("cat.default", {List<Value>{x, y}, 1}), x}, 1});
    ir.set_outputs({z, call("neg.default", {half})});
  }
  Target base;
  base.options["assume_finite"] = false;
  const auto place = [](int origin) { return "call " + std::to_string(origin); };
  try {
    const Settings settings{.options = {{"assume_finite", mode == "finite"}}, .place = place};
    for (const Remark& note : legalise(ir, custom_target(base), settings)) std::cout << note.text << '\\n';
    print(ir.program().graph());
  } catch (const LoweringError& error) {
    std::cout << error.what();
  }
}
"""


def model(x, half):
    y = (x.exp() * x.sigmoid().exp()).log().cumsum(0)
    return torch.cat([torch.cat([x, y], 1), x], 1), -half


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (target(folder / "tiny", RULES, YAML + LEGAL) / "operators.yaml").write_text(OPERATORS)
    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "main.cpp").write_text(PROGRAM)
    paths = [f"-DCMAKE_PREFIX_PATH={native.build()}", f"-DPOPGEN_EXECUTABLE={sys.executable};-m;popgen"]
    run("cmake", "-S", folder, "-B", folder / "build", *paths)
    run("cmake", "--build", folder / "build")
    return folder


@pytest.mark.parametrize("finite", [False, True])
def test_both_drivers_give_the_same_nodes_and_notes(project, finite):
    inputs, options = (torch.ones(3, 2), torch.ones(2).bfloat16()), {"dynamic_shapes": ({0: "n"}, None)}
    result = popgen.export(model, inputs, target=project / "tiny", assume_finite=finite, **options)
    nodes = [f"{node.op}{node.outputs[0].dtype}{list(node.outputs[0].shape)}" for node in result.graph.walk()]
    notes = [note.partition(",")[0] for note in result.notes]
    assert run(project / "build/user", "finite" if finite else "exact").splitlines() == notes + nodes
    assert len(notes) == (not finite) and "loopfloat32[2]" in nodes and "concatfloat32[n, 4]" not in nodes


def test_one_error_lists_the_illegal_nodes_with_their_origins(project):
    assert run(project / "build/user", "illegal").splitlines() == [
        "call 0: The target `tiny` has no `third` in float32, and no rule rewrites it. It comes from the rule `cos`.",
        "call 1: no tanh here. (in the rule `tanh`)",
    ]


def test_a_rule_that_changes_dynamic_sizes_is_named(project):
    assert "builds `tan` again on [2*n, 2], in place of [n, 2]" in run(project / "build/user", "tan")
    assert "gives float32[n + 1, 2], but" in run(project / "build/user", "atan")


def test_a_copy_of_a_node_must_be_well_typed_and_legal(project):
    assert "builds `asin` again with float32 and float64" in run(project / "build/user", "asin")
    assert "has no `acos` in float32" in run(project / "build/user", "acos")


def test_a_cycle_is_named(project):
    assert "`first` (first) -> `second` (second)" in run(project / "build/user", "cycle").partition("cycle: ")[2]


def test_the_code_of_every_bundled_target_compiles(tmp_path):
    generated = _paths.GENERATED / "cpp"
    sources = sorted((generated / "targets").rglob("*.cpp"))
    (tmp_path / "all.cpp").write_text("".join(f'#include "{path}"\n' for path in sources), encoding="utf-8")
    assert generated / "targets/default/_target.cpp" in sources
    flags = ["-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{_paths.CPP / 'include'}"]
    run(*os.environ.get("CXX", "c++").split(), *flags, f"-I{generated / 'include'}", tmp_path / "all.cpp")
