import os
import subprocess
import sys

import pytest

from popgen import PopgenError, _files


@pytest.mark.parametrize("step", ["tempfile.mkdtemp", "pathlib.Path.write_bytes", "os.rename"])
def test_an_error_names_the_user_s_path_and_leaves_the_old_file(step, tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        raise PermissionError(13, "Permission denied", str(tmp_path / ".stage"))

    (file := tmp_path / "graph.svg").write_text("old")
    monkeypatch.setattr(step, refuse)
    with pytest.raises(PopgenError, match=f"^cannot write {file}: Permission denied$"):
        _files.write_text(file, "new")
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
