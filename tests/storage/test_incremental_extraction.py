"""Incremental extraction: reuse, pruning and stored failures."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

import mmid
from mmid.storage.state_database import Section, StateDatabase
from support.cli import list_imported_packages, run_mmid, start_extraction_process
from support.files import get_file_stamps, list_visible_files, read_contents
from support.media import make_portrait, make_speech, save_audio, save_video
from support.tables import get_column, read_index, read_rows, write_rows

EXTRACTION_COMMANDS = ["split", "extract-faces", "vad"]
INDEX = "raw/index.csv"


@pytest.mark.parametrize("command", EXTRACTION_COMMANDS)
def test_idle_rerun_rewrites_and_decodes_nothing(speech_rows, command):
    assert "av" in list_imported_packages(command, "raw -o out")
    expected_stamps, expected_index = get_file_stamps("out"), Path("out/index.csv").read_bytes()
    os.utime("raw/a.mp4", (0, 0))
    assert not list_imported_packages(command, "raw -o out") & {"av", "cv2", "onnxruntime", "numpy", "torch"}
    assert len(expected_stamps) >= 2
    assert get_file_stamps("out") == expected_stamps
    assert Path("out/index.csv").read_bytes() == expected_index


@pytest.mark.parametrize("command", EXTRACTION_COMMANDS)
def test_swapped_labels_need_no_video_and_leave_no_stale_row(speech_rows, command):
    run_mmid(command, "raw -o out")
    swapped_labels = [{column: row[column] for column in ("person", "speech")} for row in reversed(speech_rows)]
    write_rows(INDEX, [row | labels for row, labels in zip(speech_rows, swapped_labels, strict=True)])
    run_mmid(command, "raw -o fresh")
    Path("raw/a.mp4").unlink()
    run_mmid(command, "raw -o out --prune")
    assert read_contents("out") == read_contents("fresh")


def test_prune_removes_unused_files_but_not_foreign_files(speech_rows):
    run_mmid("extract-faces raw -o out")
    Path("out/bo/mon/foreign.jpg").write_text("not written by mmid")
    write_rows(INDEX, speech_rows[:1])
    assert set(get_column(run_mmid("extract-faces raw -o out").rows, "person")) == {"ana"}
    assert len(os.listdir("out/bo/mon")) > 1
    run_mmid("extract-faces raw -o out --prune")
    assert os.listdir("out/bo/mon") == ["foreign.jpg"]


def test_changed_media_changed_options_and_truncated_files_are_extracted_again(speech_rows):
    rows = run_mmid("extract-faces raw -o out").rows
    Path(rows[0]["path"]).write_bytes(b"")
    assert "(1 reused)" in run_mmid("extract-faces raw -o out").stderr
    assert Path(rows[0]["path"]).stat().st_size
    assert len(run_mmid("extract-faces raw -o out --every 1").rows) > len(rows)
    save_video("raw/a.mp4", (make_portrait(2), 10))
    assert "(0 reused)" in run_mmid("extract-faces raw -o out").stderr


def test_moved_project_with_deleted_video_is_reused(speech_rows):
    run_mmid("vad raw -o out")
    Path("raw/a.mp4").unlink()
    Path("moved").mkdir()
    shutil.move("raw", "moved")
    shutil.move("out", "moved")
    assert "(2 reused)" in run_mmid("vad moved/raw -o moved/out").stderr


def test_sha256_column_identifies_media(speech_rows):
    write_rows(INDEX, [row | {"sha256": "a" * 64} for row in speech_rows])
    assert "sha256" not in run_mmid("vad raw -o out").rows[0]
    write_rows(INDEX, [row | {"sha256": "a" * 64, "path": "elsewhere.mp4"} for row in speech_rows])
    assert "(2 reused)" in run_mmid("vad raw -o out").stderr


def test_permanent_errors_fail_once_and_transient_errors_until_fixed(speech_rows):
    Path("raw/page.mp4").write_text("<html>Not found</html>")
    write_rows(INDEX, [*speech_rows, {"path": "page.mp4"}, {"path": "a.mp4", "start": 5, "end": 2}])
    result = run_mmid("vad raw -o out", exit_code=3)
    assert set(get_column(result.rows, "person")) == {"ana", "bo"}
    assert "page.mp4 is not readable" in result.stderr
    errors = read_rows("out/errors.csv")
    assert [(row["path"], row["fault"]) for row in errors] == [
        ("../raw/page.mp4", "lasting"),
        ("../raw/a.mp4", "lasting"),
    ]
    assert "av" not in list_imported_packages("vad raw -o out")
    assert read_rows("out/errors.csv") == errors
    run_mmid("vad raw -o out --retry", exit_code=3)

    write_rows(INDEX, [*speech_rows, {"path": "late.wav"}])
    run_mmid("vad raw -o out", exit_code=3)
    run_mmid("vad raw -o out", exit_code=3)
    save_audio("raw/late.wav", make_speech())
    run_mmid("vad raw -o out")
    assert read_rows("out/errors.csv") == []


def has_stored_results():
    if not any(Path("out").glob("*/*/*.jpg")):
        return False
    with closing(StateDatabase(Path("out/.mmid/ledger.sqlite"))) as state:
        return bool(state.read_section(Section.WORK))


def test_killed_or_interrupted_run_resumes_to_same_result(pipeline_outputs):
    arguments = "extract-faces", write_rows("t.csv", read_index(pipeline_outputs / "raw")[:8])
    run_mmid(*arguments, "-o fresh")
    for signal_number, exit_code in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)):
        shutil.rmtree("out", ignore_errors=True)
        process = start_extraction_process(*arguments, "-j 1 -o out", stderr=subprocess.PIPE)
        while not has_stored_results():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == exit_code
        assert "did not finish" in run_mmid("derive out -o data", exit_code=1).stderr
        assert "(0 reused)" not in run_mmid(*arguments, "-o out").stderr
        assert read_contents("out") == read_contents("fresh")


def test_thirty_incremental_runs_equal_one_fresh_run(pipeline_outputs, monkeypatch):
    def run_pipeline(root):
        mmid.extract_faces("t.csv", root / "faces", every=4)
        mmid.vad("t.csv", root / "voices")
        mmid.clean([root / "faces", root / "voices"], root / "ok")
        mmid.derive(root / "ok", root / "data", per_class=3, split_by="item")

    rng = random.Random(0)
    all_rows = read_index(pipeline_outputs / "raw")
    correct_rows = {row["speech"]: dict(row) for row in all_rows}
    rows, pending_rows = all_rows[:4], all_rows[4:]
    for day in range(30):
        if pending_rows and day % 3 != 2:
            shifted_start = float(pending_rows[0]["start"]) + 1
            mistake = rng.choice([{}, {"person": "002"}, {"start": shifted_start}, {"session": "x"}])
            rows.append(pending_rows.pop(0) | mistake)
        else:
            index = rng.randrange(len(rows))
            rows[index] = correct_rows[rows[index]["speech"]]
        write_rows("t.csv", rows)
        run_pipeline(Path("incremental"))
    monkeypatch.setenv("MMID_CACHE", "empty-cache")
    run_pipeline(Path("fresh"))
    incremental_contents, fresh_contents = read_contents("incremental"), read_contents("fresh")
    assert {name: incremental_contents[name] for name in fresh_contents} == fresh_contents
    assert incremental_contents.keys() > fresh_contents.keys()
    assert list_visible_files("incremental/data").keys() == list_visible_files("fresh/data").keys()


def test_crops_of_deleted_video_survive_missing_crop_and_prune(speech_rows):
    deleted_row, *remaining_rows = run_mmid("extract-faces raw -o out").rows
    Path("raw/a.mp4").unlink()
    Path(deleted_row["path"]).unlink()
    assert "nothing is pruned" in run_mmid("extract-faces raw -o out --every 3 --prune", exit_code=3).stderr
    assert run_mmid("extract-faces raw -o out --prune --retry").rows == remaining_rows
    assert all(Path(row["path"]).exists() for row in remaining_rows)


def test_repaired_input_clears_permanent_error(speech_rows):
    shutil.copy("raw/a.mp4", "video.jpg")
    run_mmid("extract-faces video.jpg -o out", exit_code=3)
    assert run_mmid("extract-faces raw/a.mp4 -o out").rows

    Path("b.mp4").write_text("<html>")
    write_rows("t.csv", [{"path": "b.mp4", "sha256": "a" * 64}])
    run_mmid("extract-faces t.csv -o out", exit_code=3)
    shutil.copy("raw/a.mp4", "b.mp4")
    assert run_mmid("extract-faces t.csv -o out").rows


def test_source_without_times_becomes_session(speech_rows):
    write_rows(INDEX, [row | {"session": "", "source": "archive/day one.mp4"} for row in speech_rows])
    rows = run_mmid("vad raw -o out").rows
    assert {(row["session"], Path(row["source"]).name) for row in rows} == {("day one.mp4", "a.mp4")}
    second_pass_rows = run_mmid("vad out -o again --seconds 1").rows
    assert set(get_column(second_pass_rows, "source")) == set(get_column(rows, "path"))


def test_oversized_image_is_refused_before_decoding():
    Path("huge.pgm").write_bytes(b"P5 11000 11000 255\n")
    assert "limit of 120 megapixels" in run_mmid("extract-faces huge.pgm -o out", exit_code=3).stderr
