"""Generated files are replaced whole, and only where they have changed."""

import pathlib
import subprocess
import time

import pytest

from popgen.codegen.driver import generate
from popgen.errors import PopgenError
from tests.codegen.language import PRELUDE, write_spec

RULE = 'convert("tanh", 1)\n'


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def spec(tmp_path):
    path = write_spec(tmp_path, RULE)
    generate([path], tmp_path / "out")
    return path


@pytest.mark.parametrize(
    ("spoil", "verdict"),
    [
        (lambda out: (out / "rules.py").write_text("changed"), "rules.py: stale"),
        (lambda out: (out / "rules.py").unlink(), "rules.py: missing"),
        (lambda out: (out / "old.py").write_bytes((out / "rules.py").read_bytes()), "old.py: orphaned"),
    ],
)
def test_check_fails_until_the_output_is_generated_again(spec, spoil, verdict):
    out = spec.parent / "out"
    spoil(out / "python")
    spoiled = contents(out)
    with pytest.raises(PopgenError, match=verdict):
        generate([spec], out, check=True)
    assert contents(out) == spoiled
    generate([spec], out)
    generate([spec], out, check=True)


def test_an_unchanged_file_keeps_its_timestamp(spec):
    file = spec.parent / "out/python/rules.py"
    before = file.stat().st_mtime_ns
    generate([spec, write_spec(spec.parent, 'convert("exp", 1)', "more.py")], spec.parent / "out")
    assert file.stat().st_mtime_ns == before


def test_a_file_of_the_users_own_is_never_deleted(spec):
    notes = spec.parent / "out/python/notes.txt"
    notes.write_text("mine")
    generate([write_spec(spec.parent, 'convert("exp", 1)')], spec.parent / "out")
    assert notes.read_text() == "mine"


def test_a_full_disk_leaves_the_earlier_output_whole(spec, monkeypatch):
    out, write_bytes = spec.parent / "out", pathlib.Path.write_bytes
    before = contents(out)

    def failing(path, data):
        if path.suffix == ".cpp":
            raise OSError(28, "No space left on device")
        return write_bytes(path, data)

    monkeypatch.setattr(pathlib.Path, "write_bytes", failing)
    with pytest.raises(PopgenError, match=f"^cannot write {out}/cpp: No space left"):
        generate([write_spec(spec.parent, 'convert("exp", 1)')], out)
    assert contents(out) == before


def test_line_ends_a_byte_order_mark_and_the_path_change_nothing(spec):
    folder = spec.parent / "mes spécs"
    folder.mkdir()
    (folder / "rules.py").write_bytes((PRELUDE + RULE).replace("\n", "\r\n").encode("utf-8-sig"))
    generate([folder / "rules.py"], folder / "out")
    assert contents(folder / "out") == contents(spec.parent / "out")


@pytest.mark.parametrize("out", ["build", "specs/build"])
def test_make_sees_a_file_that_is_added_or_removed(out, tmp_path):
    specs, depfile = tmp_path / "specs", tmp_path / out / "specs.d"
    (specs / "empty").mkdir(parents=True)
    write_spec(specs, RULE)
    (tmp_path / "Makefile").write_text(f"{depfile}:\n\ttrue\ninclude {depfile}\n")

    def build():
        generate([specs], tmp_path / out, depfile=depfile)
        depfile.touch()
        time.sleep(0.05)  # File times are coarse.

    def remakes():
        return "true" in subprocess.run(["make"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    for change in (lambda: write_spec(specs / "empty", 'convert("exp", 1)'), (specs / "rules.py").unlink):
        build()
        (tmp_path / out / "program.o").touch()
        assert not remakes()
        change()
        assert remakes()
