"""Replacing a file leaves either the old one or the new one."""

import os
import subprocess
import sys

import pytest

from popgen import PopgenError, _files
from tests.files.stress import number_in, save


@pytest.mark.parametrize("step", ["os.open", "pathlib.Path.write_bytes", "os.fsync", "os.replace"])
def test_an_error_names_the_user_s_path_and_leaves_the_old_file(step, tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        raise PermissionError(13, "Permission denied", str(tmp_path / ".stage"))

    (file := tmp_path / "graph.svg").write_text("old")
    monkeypatch.setattr(step, refuse)
    with pytest.raises(PopgenError, match=f"^cannot write {file}: Permission denied$"):
        _files.write_text(file, "new")
    monkeypatch.undo()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_name_may_be_as_long_as_the_system_allows(tmp_path):
    longest = os.pathconf(tmp_path, "PC_NAME_MAX")
    _files.write_text(file := tmp_path / ("n" * longest), "new")
    assert file.read_text() == "new"
    with pytest.raises(PopgenError, match=f"^cannot write {file}n: File name too long$"):
        _files.write_text(file.with_name(f"{file.name}n"), "new")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        _files.write_text(pipe, "new")
        assert reader.read() == "new" and pipe.is_fifo()


def test_drawing_a_graph_needs_no_generator():
    code = "import sys, popgen.cli, popgen._files, popgen.maintaining.drawing; print('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"


def test_a_link_stays_and_its_target_gets_both_files(tmp_path):
    (store := tmp_path / "store").mkdir()
    (link := tmp_path / "latest.onnx").symlink_to("store/v1.onnx")
    for number in (1, 2):
        save(link, number)
        assert number_in(store / "v1.onnx") == number
    assert link.is_symlink() and sorted(os.listdir(tmp_path)) == ["latest.onnx", "store"]
    assert sorted(os.listdir(store)) == ["v1.onnx", "v1.onnx.data"]
    _files.write_text(link, "text")
    assert link.is_symlink() and (store / "v1.onnx").read_text() == "text"


def test_a_link_is_refused_where_other_weights_would_be_read_through_it(tmp_path):
    (store := tmp_path / "store").mkdir()
    save(store / "m.onnx", 1)
    (tmp_path / "m.onnx").symlink_to("store/m.onnx")
    (rival := tmp_path / "m.onnx.data").write_bytes(b"left by another model")
    with pytest.raises(PopgenError, match="would be read in place of"):
        save(tmp_path / "m.onnx", 2)
    rival.unlink()
    rival.symlink_to("store/m.onnx.data")
    save(tmp_path / "m.onnx", 3)
    assert number_in(store / "m.onnx") == 3 and rival.is_symlink()


def test_a_circle_of_links_is_refused(tmp_path):
    (link := tmp_path / "m.onnx").symlink_to("m.onnx")
    with pytest.raises(PopgenError, match="symbolic links"):
        save(link, 1)


def test_replaced_files_keep_their_permissions(tmp_path):
    save(tmp_path / "m.onnx", 1, external=False)
    (tmp_path / "m.onnx").chmod(0o640)
    save(tmp_path / "m.onnx", 2)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o640] * 2


@pytest.mark.parametrize("name", ["a\0b", "a\ud800"], ids=["nul", "surrogate"])
@pytest.mark.parametrize("write", [save, lambda path, _: save(path, 1, False), _files.write_text])
def test_a_path_that_no_file_can_have_is_refused(tmp_path, name, write):
    with pytest.raises(PopgenError, match="a path cannot hold"):
        write(tmp_path / name, "1")
    assert not os.listdir(tmp_path)


def test_a_name_that_is_not_utf8_cannot_be_recorded_in_the_model(tmp_path):
    save(path := tmp_path / os.fsdecode(b"caf\xe9.onnx"), 1, external=False)
    with pytest.raises(PopgenError, match="the name of the file of weights"):
        save(path, 2)
    assert os.listdir(tmp_path) == [path.name]
