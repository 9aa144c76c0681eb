import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from support.cli import run_mmid
from support.files import read_contents
from support.media import make_speech, save_audio


@pytest.mark.parametrize("stdin", ["", "path,person\n", "path,person\nraw/a.mp4,an"])
def test_upstream_failure_deletes_nothing(speech_rows, stdin):
    run_mmid("vad raw -o out")
    expected_contents = read_contents("out")
    assert "standard input" in run_mmid("vad -o out --prune", stdin=stdin, exit_code=1).stderr
    assert read_contents("out") == expected_contents


def test_directory_with_inputs_or_foreign_files_is_refused(speech_rows):
    table = run_mmid("split raw -o clips").stdout
    save_audio("foreign/a.wav", make_speech())
    expected_contents = read_contents(".")
    assert "input" in run_mmid("vad raw -o raw", exit_code=1).stderr
    assert "input" in run_mmid("split -o clips", stdin=table, exit_code=1).stderr
    assert "did not write" in run_mmid("vad raw -o foreign", exit_code=1).stderr
    assert "`mmid split`" in run_mmid("vad raw -o clips", exit_code=1).stderr
    assert read_contents(".") == expected_contents


def test_locked_directory_exits_75(speech_rows):
    run_mmid("vad raw -o out")
    with FileLock("out/.mmid/lock"):
        assert "another run" in run_mmid("vad raw -o out", exit_code=75).stderr


def test_read_only_input_is_never_written(pipeline_outputs):
    def read_metadata():
        # Permissions do not restrict a superuser, so the modification times are compared too.
        return {path: (path.stat().st_mtime_ns, path.stat().st_mode) for path in Path("in").rglob("*")}

    shutil.copytree(pipeline_outputs / "data/face", "in")
    for path in [*Path("in").rglob("*"), Path("in")]:
        path.chmod(0o555)
    expected_metadata = read_metadata()
    for command in ("extract-faces", "clean", "derive --split-by item", "train-face", "export --format trials"):
        assert run_mmid(command, "in -o", command[:5]).rows
    assert read_metadata() == expected_metadata
