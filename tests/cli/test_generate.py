"""`popgen generate` on the user's own specs."""

import pytest

from popgen.cli import main


def run(*arguments) -> int:
    with pytest.raises(SystemExit) as exit:
        main(["generate", *map(str, arguments)])
    return exit.value.code


def test_check_fails_until_the_output_is_written(tmp_path):
    (spec := tmp_path / "mine.py").write_text('from popgen.api import convert\n\nconvert("tanh", 1)\n')
    arguments = spec, "--out", tmp_path / "out", "--lang", "python"
    assert [run(*arguments, "--check"), run(*arguments), run(*arguments, "--check")] == [1, 0, 0]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["python"]


def test_a_faulty_spec_gets_its_line_and_no_output(tmp_path, capsys):
    (spec := tmp_path / "mine.py").write_text('from popgen.api import convert\n\nconvert("tanhh", 1)\n')
    assert run(spec, "--out", tmp_path / "out") == 1
    assert "mine.py:3" in capsys.readouterr().err.partition("error: ")[0]
    assert not (tmp_path / "out").exists()


def test_an_error_of_the_system_names_the_path_and_the_cause(tmp_path, capsys):
    (spec := tmp_path / "mine.py").write_text('from popgen.api import convert\n\nconvert("tanh", 1)\n')
    assert run(spec, "--out", spec / "out") == 1
    message = capsys.readouterr().err
    assert message.startswith("error: ") and "mine.py" in message and "Errno" not in message


def test_the_dependency_file_does_not_replace_a_spec(tmp_path):
    (spec := tmp_path / "mine.py").write_text(text := 'from popgen.api import convert\n\nconvert("tanh", 1)\n')
    assert run(spec, "--out", tmp_path / "out", "--depfile", spec) == 1
    assert spec.read_text() == text
