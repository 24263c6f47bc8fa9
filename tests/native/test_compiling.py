"""The cache of builds, on a project small enough to compile many times."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from popgen import PopgenError, _paths, native

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(small CXX)
add_executable(small main.cpp "${POPGEN_GENERATED}/table.cpp")
install(TARGETS small DESTINATION lib)
"""


@pytest.fixture
def table(tmp_path, monkeypatch):
    """The one generated file of a stand-in for `cpp/`."""
    root = tmp_path / "a café"
    (root / "cpp").mkdir(parents=True)
    (root / "generated/cpp").mkdir(parents=True)
    (root / "cpp/CMakeLists.txt").write_text(PROJECT)
    (root / "cpp/main.cpp").write_text("int rows(); int main() { return rows(); }")
    (root / "generated/cpp/table.cpp").write_text("int rows() { return 1; }")
    monkeypatch.setattr(_paths, "CPP", root / "cpp")
    monkeypatch.setattr(_paths, "GENERATED", root / "generated")
    monkeypatch.setenv("POPGEN_CACHE", str(root / "cache"))
    return root / "generated/cpp/table.cpp"


def rows(prefix):
    return subprocess.run([prefix / "lib/small"]).returncode


def test_a_change_recompiles_only_its_file_and_keeps_the_earlier_build(table, tmp_path, capsys):
    first = native.build()
    assert "Compiling the C++ back end" in capsys.readouterr().err
    (main,) = tmp_path.rglob("main.cpp.o")
    compiled = main.stat().st_mtime_ns
    table.write_text("int rows() { return 2; }")
    assert (rows(native.build()), rows(first)) == (2, 1)
    assert main.stat().st_mtime_ns == compiled


def test_a_cached_build_needs_no_compiler(table, monkeypatch):
    first = native.build()
    monkeypatch.setenv("PATH", "")
    assert native.build() == first


def test_the_build_that_was_used_longest_ago_is_evicted(table, monkeypatch):
    def build(count):
        table.write_text(f"int rows() {{ return {count}; }}")
        return native.build(progress=False)

    monkeypatch.setattr("popgen.native.compiling._KEPT_BUILDS", 2)
    first, second, _, third = map(build, (1, 2, 1, 3))
    assert [prefix.is_dir() for prefix in (first, second, third)] == [True, False, True]


def test_builds_at_once_share_one_result(table):
    with ThreadPoolExecutor() as pool:
        (prefix,) = set(pool.map(lambda _: native.build(progress=False), range(3)))
    assert rows(prefix) == 1


def test_a_failed_build_shows_the_error_and_caches_nothing(table):
    table.write_text("int rows() { return absent; }")
    for _ in range(2):
        with pytest.raises(PopgenError, match=r"(?s)build failed.*table\.cpp.*absent"):
            native.build()
    table.write_text("int rows() { return 3; }")
    assert rows(native.build()) == 3


def test_without_a_compiler_the_error_says_what_to_install(table, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(PopgenError, match=r"was not found.*apt install g\+\+ cmake"):
        native.build()
