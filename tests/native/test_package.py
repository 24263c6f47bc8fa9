"""The CMake package, as a C++ user meets it."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pytest
import torch

from popgen import PopgenError, _paths, native
from popgen.ir.dtypes import DType
from popgen.ir.onnx_writer import save
from popgen.ir.passes import prepare

EXAMPLE = Path(__file__).parents[2] / "examples" / "cpp"

pytestmark = pytest.mark.xdist_group("cpp")


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def legalised(text):
    program, file = native.read_text(text), io.BytesIO()
    prepare(program)
    save(program, file)
    session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
    return lambda **inputs: session.run(None, {name: numpy.asarray(x) for name, x in inputs.items()})


def test_the_example_prints_a_graph_that_runs(tmp_path):
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={native.build()}")
    run("cmake", "--build", tmp_path)
    text = run(tmp_path / "lower_calls")
    assert [x.name for x in onnx.parser.parse_model(text).graph.input] == ["x", "weight", "bias"]
    model = legalised(text)
    torch.manual_seed(0)
    weight, bias = torch.randn(3, 4), torch.randn(3)
    for x in (torch.randn(2, 5, 4), torch.randn(1, 1, 4)):
        y = torch.nn.functional.linear(x.flatten(0, 1), weight, bias).relu().softmax(-1)
        numpy.testing.assert_allclose(model(x=x, weight=weight, bias=bias), [y, y.log1p()], rtol=1e-5)


USER_PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user CXX)
find_package(popgen REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE popgen::popgen)
popgen_generate(user SPECS "my specs.py")
"""
USER_PROGRAM = """
#include <iostream>
#include <popgen/popgen.h>

int main() {
  popgen::Table table;
  for (const popgen::Lowerings rows : popgen::custom_lowerings()) table.add(rows);
  popgen::Builder ir;
  std::cout << table.lower(ir, "aten::relu.default", {ir.input("x", popgen::DType::float32, {})}).value()->node->op;
}
"""


def test_a_cmake_project_regenerates_when_its_spec_changes(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(USER_PROJECT)
    (tmp_path / "main.cpp").write_text(USER_PROGRAM)
    paths = [f"-DCMAKE_PREFIX_PATH={native.build()}", f"-DPOPGEN_EXECUTABLE={sys.executable};-m;popgen"]
    run("cmake", "-S", tmp_path, "-B", objects := tmp_path / "build", *paths)
    for operator in ("sin", "cos"):
        (tmp_path / "my specs.py").write_text(f"from popgen.api import convert\nconvert('relu', 1, '{operator}')\n")
        assert "Generating C++" in run("cmake", "--build", objects)
        assert run(objects / "user") == operator
    assert "Generating C++" not in run("cmake", "--build", objects)


@pytest.mark.sweep
def test_a_cmake_project_sees_a_file_that_is_added_to_its_folder_of_specs(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(USER_PROJECT.replace("my specs.py", "my specs"))
    (tmp_path / "main.cpp").write_text(USER_PROGRAM)
    (tmp_path / "my specs").mkdir()
    paths = [f"-DCMAKE_PREFIX_PATH={native.build()}", f"-DPOPGEN_EXECUTABLE={sys.executable};-m;popgen"]
    run("cmake", "-S", tmp_path, "-B", objects := tmp_path / "build", *paths)
    for name, relu in (("tanh", "relu"), ("relu", "sin")):
        (tmp_path / f"my specs/{name}.py").write_text(f"from popgen.api import convert\nconvert('{name}', 1, 'sin')\n")
        run("cmake", "--build", objects)
        assert run(objects / "user") == relu


TESTS_PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(tests CXX)
find_package(popgen REQUIRED)
add_library(popgen ALIAS popgen::popgen)
set(warnings -Wall -Wextra -Werror)
enable_testing()
add_subdirectory("${TESTS}" tests)
"""


def test_the_cpp_tests_pass_on_the_cached_build(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(TESTS_PROJECT)
    paths = [f"-DCMAKE_PREFIX_PATH={native.build()}", f"-DTESTS={_paths.CPP / 'tests'}"]
    run("cmake", "-S", tmp_path, "-B", objects := tmp_path / "build", *paths)
    run("cmake", "--build", objects)
    assert "100% tests passed" in run("ctest", "--test-dir", objects, "--output-on-failure")


@pytest.mark.sweep
def test_the_cpp_tests_pass_under_sanitizers_and_without_warnings(tmp_path):
    options = [f"-DPOPGEN_{name}=ON" for name in ("TESTS", "SANITIZE", "WERROR")]
    run("cmake", "-S", _paths.CPP, "-B", tmp_path, f"-DPOPGEN_GENERATED={_paths.GENERATED / 'cpp'}", *options)
    run("cmake", "--build", tmp_path, "--parallel", os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count())
    assert "100% tests passed" in run("ctest", "--test-dir", tmp_path, "--output-on-failure")


def test_printed_sizes_compute_as_in_python():
    backend = native.backend()
    n = backend.symbol("n", 4)
    backend.input('a "name"', DType.float32, [n])
    shifted = backend.size("sub", backend.size("mul", n, n), 10)
    functions = ["floordiv", "mod", "min", "max", "equal", "less"]
    text = backend.text([backend.tensor(backend.size(name, shifted, 6), DType.int64) for name in functions])
    for size in (1, 4, 5):
        x = size * size - 10
        wanted = [x // 6, x % 6, min(x, 6), max(x, 6), x == 6, x < 6]
        assert legalised(text)(**{'a "name"': numpy.zeros(size, "float32")}) == wanted


def test_printed_subgraphs_and_checks_run():
    backend = native.backend()
    n = backend.symbol("n", 2)
    x, flag = backend.input("x", DType.float32, [n]), backend.input("flag", DType.bool, [])
    backend.check(backend.size("less", n, 4), "n is small")
    index, (total,) = backend.begin_loop([x])
    branches = []
    for name in ("aten::add.Tensor", "aten::sub.Tensor"):
        backend.open_graph()
        branches.append(backend.close_graph([backend.lower(name, [total, index, 1])[0]]))
    model = legalised(backend.text(backend.end_loop(n, [], [x], backend.join_branches(flag, *branches))))
    assert model(x=torch.zeros(3), flag=True)[0].tolist() == [3, 3, 3]
    assert model(x=torch.zeros(2), flag=False)[0].tolist() == [-1, -1]
    with pytest.raises(Exception, match="n is small"):
        model(x=torch.zeros(4), flag=True)


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_printed_constants_read_back_exactly(dtype):
    backend = native.backend()
    numbers = [0, -1, 0.1, 2**-20, 1e4, 2**62 + 1] + [-0.0, float("inf"), float("nan")] * ("float" in dtype.name)
    constant = backend.constant(numbers, dtype, [len(numbers)])
    (output,) = native.read_text(backend.text([constant])).graph.outputs
    assert repr(output.node.inputs[0]) == repr(constant)


def test_text_that_is_no_graph_is_refused():
    with pytest.raises(PopgenError, match="not in ONNX's syntax"):
        native.read_text("main (")


THREADS = """
from concurrent.futures import ThreadPoolExecutor
from popgen import native

with ThreadPoolExecutor(8) as pool:
    print(len({type(backend._session) for backend in pool.map(lambda _: native.backend(), range(8))}))
"""


def test_threads_that_start_together_load_the_library_once():
    assert run(sys.executable, "-c", THREADS) == "1\n"
