"""What is on the disk when writers race, fail or die."""

import errno
import itertools
import os
import signal
import tempfile

import numpy
import onnxruntime
import pytest

from popgen import PopgenError, _files
from popgen._files import disk
from popgen.codegen.render import HEADER
from popgen.codegen.write import write
from tests.files import stress
from tests.files.stress import ending, number_in, save, start

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
PAIR = ["m.onnx", "m.onnx.data"]


def names(folder):
    return sorted(os.listdir(folder))


def killed_at(step, work, calls=("replace", "link", "fsync", "unlink", "mkdir", "rmdir")):
    """Whether a process that calls `work` got as far as its `step`th change to the disk, before which it dies."""

    def dying():
        steps = itertools.count()

        def deadly(call):
            def wrapped(*arguments, **keywords):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return call(*arguments, **keywords)

            return wrapped

        for name in calls:
            setattr(os, name, deadly(getattr(os, name)))
        work()

    status = ending(start(dying))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def refuse(*arguments, **keywords):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.slow
def test_racing_saves_leave_one_whole_model(tmp_path):
    stress.race(tmp_path, 6, writers=3)


def test_kills_at_random_moments_leave_one_whole_model(tmp_path):
    stress.kill(tmp_path, 5)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_kill_at_any_step_leaves_a_whole_model_and_the_next_save_cleans_up(tmp_path, monkeypatch, has_links):
    path, found = tmp_path / "m.onnx", []
    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    for step in itertools.count():
        save(path, 1)
        assert names(tmp_path) == PAIR
        if not killed_at(step, lambda: save(path, 2)):
            break
        _files.write_text(tmp_path / "other", "removes what the model does not need")
        (tmp_path / "other").unlink()
        found.append(number_in(path))
    assert found == sorted(found) and set(found) == {1, 2}


@pytest.mark.parametrize("step", range(3))
def test_a_large_model_runs_after_kills_in_a_row(tmp_path, monkeypatch, step):
    monkeypatch.setattr(_files, "COPIED_BYTES", 0)
    save(path := tmp_path / "m.onnx", 1)
    for number, moment in [(2, 2), (3, step)]:
        assert killed_at(moment, lambda number=number: save(path, number), ["replace"])
        session = onnxruntime.InferenceSession(path)
        assert set(session.run(None, {})[0]) == {-int(session.get_outputs()[0].name[1:])}
    save(path, 4)
    assert number_in(path) == 4 and names(tmp_path) == PAIR


def test_a_killed_save_is_cleaned_up_by_a_save_of_another_name(tmp_path):
    assert killed_at(0, lambda: save(tmp_path / "first.onnx", 1), ["fsync"]) and names(tmp_path)
    save(tmp_path / "m.onnx", 2)
    assert names(tmp_path) == PAIR


def test_a_save_in_progress_is_not_cleaned_up_and_keeps_nobody_waiting(tmp_path):
    def chunks():
        yield b"slow"
        save(tmp_path / "m.onnx", 1, external=False)
        yield b" writer"

    _files.write_file(tmp_path / "m.onnx", _files.Content(chunks(), 11))
    assert (tmp_path / "m.onnx").read_text() == "slow writer" and names(tmp_path) == ["m.onnx"]


def test_a_killed_scratch_folder_is_cleaned_up(tmp_path, monkeypatch):
    def work():
        with _files.scratch() as folder:
            save(folder / "m.onnx", 1)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert killed_at(0, work, ["replace"]) and names(tmp_path)
    assert not killed_at(0, work, ["fsync"]) and not names(tmp_path)


def test_content_is_synced_before_its_rename_and_the_folder_after(tmp_path, monkeypatch):
    save(tmp_path / "m.onnx", 1)
    synced, renamed, fsync, rename = [], [], os.fsync, os.replace

    def replace(source, target):
        assert os.stat(source).st_ino in synced
        renamed.append((len(synced), os.stat(os.path.dirname(target)).st_ino))
        rename(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    monkeypatch.setattr(os, "replace", replace)
    save(tmp_path / "m.onnx", 2)
    assert len(renamed) == 4 and all(synced[position] == folder for position, folder in renamed)


def test_a_file_system_without_locks_still_takes_a_model(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", refuse)
    save(tmp_path / "m.onnx", 1)
    save(tmp_path / "m.onnx", 2)
    assert number_in(tmp_path / "m.onnx") == 2 and names(tmp_path) == PAIR


def generate(folder, version):
    files = {"same": f"{HEADER}\n", "a": f"{HEADER}\n{version}", "inner/b": f"{HEADER}\n{version}"}
    write({folder / "python": files, folder / "cpp": files}, {})


def versions(folder):
    return {(folder / name).read_text().rpartition("\n")[2] for name in ("a", "inner/b")}


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_step_leaves_whole_folders_and_the_user_s_files(tmp_path, monkeypatch, can_exchange):
    generate(tmp_path, 1)
    (tmp_path / "cpp/notes").write_text("mine")
    (tmp_path / "cpp/link").symlink_to("inner")
    if not can_exchange:
        monkeypatch.setattr(disk, "exchange", lambda *paths: False)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for step in itertools.count():
        if not killed_at(step, lambda: generate(tmp_path, 2), ["replace", "rmdir"]):
            break
        for folder in (tmp_path / "python", tmp_path / "cpp"):
            assert (not can_exchange and not folder.exists()) or len(versions(folder)) == 1
        generate(tmp_path, 3)
        generate(tmp_path, 1)
        assert names(tmp_path) == ["cpp", "python"]
    assert step and (tmp_path / "cpp/notes").read_text() == "mine" and (tmp_path / "cpp/link").is_symlink()


def test_racing_generators_leave_the_folders_of_one(tmp_path):
    for _ in range(3):
        children = [start(lambda version=version: generate(tmp_path, version)) for version in range(3)]
        assert [ending(child) for child in children] == [0] * 3
        assert len(versions(tmp_path / "python") | versions(tmp_path / "cpp")) == 1


def test_a_failed_swap_undoes_those_before_it(tmp_path, monkeypatch):
    generate(tmp_path, 1)
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PopgenError, match="stub: Operation not permitted"):
        write({tmp_path / "python": {"a": "2"}}, {tmp_path / "stub": "2"})
    assert versions(tmp_path / "python") == {"1"} and names(tmp_path) == ["cpp", "python"]


@pytest.mark.parametrize("size", [0, 5, 3 * disk._BLOCK, 3 * disk._BLOCK + 4096, 3 * disk._BLOCK + 77])
def test_a_file_that_bypasses_the_cache_has_every_byte(tmp_path, monkeypatch, size):
    monkeypatch.setattr(disk, "DIRECT_BYTES", 0)
    data = numpy.random.default_rng(0).bytes(size)
    cuts = [0, 1, 1, 5000, 2 * disk._BLOCK + 9, None]
    _files.write_file(tmp_path / "file", _files.Content((data[a:b] for a, b in itertools.pairwise(cuts)), size))
    assert (tmp_path / "file").read_bytes() == data


def test_an_error_of_the_writing_thread_is_reported(tmp_path, monkeypatch):
    save(path := tmp_path / "m.onnx", 1)
    monkeypatch.setattr(disk, "DIRECT_BYTES", 0)
    monkeypatch.setattr(disk, "_set_direct", lambda descriptor, on: on)
    monkeypatch.setattr(disk, "_write_block", refuse)
    with pytest.raises(PopgenError, match="Operation not permitted"):
        save(path, 2)
    assert number_in(path) == 1 and names(tmp_path) == PAIR
