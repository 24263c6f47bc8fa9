"""Compiles CMake projects into a cache that is keyed by their sources."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from popgen import _files, _paths
from popgen.errors import PopgenError

# Relative path to content. The project's `CMakeLists.txt` is at the top.
Sources = Mapping[str, bytes]

_KEPT_BUILDS = 8
_INSTALL = (
    "`apt install g++ cmake ninja-build` on Debian or Ubuntu, `dnf install gcc-c++ cmake ninja-build` on Fedora, or "
    "`xcode-select --install` and `brew install cmake ninja` on macOS. The Python back end needs no compiler: "
    "unset POPGEN_BACKEND to use it."
)
# Make prints `[ 25%]`, and Ninja `[3/12]`.
_STEP = re.compile(r"\[ *(\d+)(?:%|/(\d+))\] Building CXX object (?:.*/)?(\S+?)\.\w+$")


def build(jobs: int | None = None, progress: bool = True) -> Path:
    """Compile the C++ back end unless the cache has it. Returns the prefix of an installed CMake package.

    `jobs` defaults to the number of cores. The progress display goes to stderr.
    """
    generated = _paths.GENERATED / "cpp"
    if not (generated / "table.cpp").is_file():
        raise PopgenError(f"there is no generated C++ in {generated}: run `popgen generate`")
    sources = _read_sources(_paths.CPP) | _read_sources(generated, "generated/")

    def options(folder: Path) -> list[str]:
        import nanobind

        return [
            f"-DPOPGEN_GENERATED={folder / 'generated'}",
            "-DPOPGEN_PYTHON=ON",
            "-DBUILD_SHARED_LIBS=ON",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dnanobind_DIR={nanobind.cmake_dir()}",
        ]

    return _cached("backend", "the C++ back end", sources, options, jobs, progress)


def build_package(generated: Path, prefix: Path, jobs: int | None = None, progress: bool = True) -> Path:
    """Compile the C++ generated from a user's specs against the back end at `prefix`. Returns the shared library."""
    if not (generated / "table.cpp").is_file():
        raise PopgenError(f"there is no generated C++ in {generated}: run `popgen generate` with `--lang python,cpp`")
    sources = _read_sources(_paths.CPP / "package") | _read_sources(generated, "generated/")
    sources["backend.txt"] = prefix.name.encode()
    options = [f"-Dpopgen_DIR={prefix / 'lib/cmake/popgen'}"]
    return _cached("specs", "your specs", sources, lambda _: options, jobs, progress) / "lib" / "specs.so"


def _read_sources(folder: Path, under: str = "") -> dict[str, bytes]:
    """The files of a project, without any build tree that lies in it."""
    sources = {}
    for parent, folders, files in os.walk(folder):
        if "CMakeCache.txt" in files:
            folders.clear()
            continue
        for path in (Path(parent, name) for name in files if name.endswith((".cpp", ".h", ".cmake", ".txt"))):
            sources[under + path.relative_to(folder).as_posix()] = path.read_bytes()
    return sources


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _cached(
    kind: str, title: str, sources: Sources, options: Callable[[Path], Sequence[str]], jobs: int | None, progress: bool
) -> Path:
    settings = [os.environ.get(name) for name in ("CXX", "CXXFLAGS", "LDFLAGS")]
    settings += [sysconfig.get_config_var("EXT_SUFFIX"), importlib.metadata.version("nanobind")]
    contents = sorted((name, hashlib.sha256(content).digest()) for name, content in sources.items())
    home = _paths.cache_folder() / kind
    prefix = home / "builds" / _digest(settings, contents)
    if prefix.is_dir():
        with contextlib.suppress(OSError):  # A cache that cannot be written still serves.
            os.utime(prefix)  # The builds that were used longest ago are evicted.
        return prefix

    from filelock import FileLock
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    # One tree of objects serves every version of the sources, so a change recompiles only what it touches.
    work = home / f"work-{_digest(settings, _tools(), sys.executable, _generator())}"
    columns = TextColumn(f"Compiling {title}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        # Redirecting would swap the streams of the whole process, under its other threads.
        with Progress(
            *columns, console=Console(stderr=True), disable=not progress, redirect_stdout=False, redirect_stderr=False
        ) as display:
            task = display.add_task("waiting for another build", total=1)

            def report(done: float, step: str) -> None:
                display.update(task, completed=done, description=step)

            with FileLock(home / "lock"):
                if not prefix.is_dir():
                    _mirror(sources, work / "source")
                    _files.replace({prefix: _compile(work, options(work / "source"), jobs, report).rename})
                    for old in sorted(prefix.parent.glob("[!.]*"), key=os.path.getmtime)[:-_KEPT_BUILDS]:
                        shutil.rmtree(old)
            report(1, "done")
    except OSError as error:
        raise PopgenError(
            f"cannot build in {home}: {error}. Set POPGEN_CACHE to a folder that can be written."
        ) from None
    return prefix


def _tools() -> list[str]:
    found = []
    for command in (shlex.split(os.environ.get("CXX") or "c++")[0], "cmake"):
        if not (path := shutil.which(command)):
            needs = "The C++ back end needs a C++20 compiler (GCC 12 or Clang 15) and CMake 3.21"
            raise PopgenError(f"{needs}, and `{command}` was not found. Install them with {_INSTALL}")
        found.append(path)
    return found


def _generator() -> str:
    """Make recompiles every file when one is added, and Ninja does not."""
    return os.environ.get("CMAKE_GENERATOR") or ("Ninja" if shutil.which("ninja") else "Unix Makefiles")


def _mirror(sources: Sources, folder: Path) -> None:
    """Touch only the files whose content differs, since build tools go by the time of change."""
    present = _read_sources(folder)
    for name in present.keys() - sources.keys():
        (folder / name).unlink()
    for name, content in sources.items():
        if present.get(name) != content:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def _compile(work: Path, options: Sequence[str], jobs: int | None, report: Callable[[float, str], None]) -> Path:
    objects, staged = work / "objects", work / "staged"
    report(0, "configuring")
    # Generated code mostly calls the core, so optimising it harder would only slow the build.
    optimised = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O1"]
    _cmake(["-S", work / "source", "-B", objects, "-G", _generator(), *optimised, *options], work, report)
    parallel = jobs or os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1
    _cmake(["--build", objects, "--parallel", parallel], work, report)
    shutil.rmtree(staged, ignore_errors=True)
    _cmake(["--install", objects, "--prefix", staged, "--strip"], work, report)
    return staged


def _cmake(arguments: Sequence[object], work: Path, report: Callable[[float, str], None]) -> None:
    command, lines = ["cmake", *map(str, arguments)], []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as run:
        assert run.stdout
        for line in run.stdout:
            if step := _STEP.match(line):
                report(int(step[1]) / int(step[2] or 100), step[3])
            else:
                lines.append(line)
    if run.returncode:
        (log := work / "build.log").write_text("".join(lines), encoding="utf-8")
        first = next((i for i, line in enumerate(lines) if re.search(r"\berror\b", line, re.IGNORECASE)), 0)
        hint = f"\nIf a tool is missing, install it with {_INSTALL}" if arguments[0] == "-S" else ""
        raise PopgenError(
            f"the C++ build failed. The whole log is in {log}.\n{''.join(lines[first : first + 20])}{hint}"
        )
