"""`mmid eval`: metrics, groups, gates, leakage checks and error analysis."""

import shutil
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score

from support.cli import run_mmid
from support.media import make_silence, make_speech, save_audio
from support.tables import get_column, read_index, read_rows, write_rows

MODEL_NAMES = ("face", "voice", "av")


def read_dataset_rows(pipeline_outputs, split=None, modality=None):
    rows = read_index(pipeline_outputs / "data")
    return [row for row in rows if split in (None, row["split"]) and modality in (None, row["modality"])]


def build_model_arguments(pipeline_outputs):
    return [argument for name in MODEL_NAMES for argument in ("--model", pipeline_outputs / name)]


def test_eval_metrics_agree_with_predictions_of_each_model(pipeline_outputs):
    result = run_mmid("eval -o out", pipeline_outputs / "data", *build_model_arguments(pipeline_outputs))
    assert result.stdout == Path("out/metrics.csv").read_text()
    assert result.stdout.startswith("model,group,n,accuracy,precision,recall,f1,loss,")
    expected_groups = [(name, "all", "8") for name in MODEL_NAMES]
    assert [(row["model"], row["group"], row["n"]) for row in result.rows] == expected_groups
    for metrics in result.rows:
        predictions = [row for row in read_rows("out/predictions.csv") if row["model"] == metrics["model"]]
        assert set(get_column(predictions, "split")) == {"test"}
        expected_accuracy = accuracy_score(get_column(predictions, "person"), get_column(predictions, "predicted"))
        assert float(metrics["accuracy"]) == expected_accuracy >= 0.75
    assert "<td>av<td>all" in Path("out/report.html").read_text(encoding="utf-8")


def test_eval_groups_and_gates_count_unknown_labels_and_failures_as_errors(pipeline_outputs):
    model = pipeline_outputs / "voice"
    rows = read_dataset_rows(pipeline_outputs, "test", "voice")
    rows[0]["person"] = "unenrolled"
    rows[2]["path"] = "missing.wav"
    write_rows("t.csv", rows)
    result = run_mmid("eval t.csv --by person --model", model, exit_code=3)
    assert [(row["group"], row["n"], float(row["accuracy"])) for row in result.rows] == [
        ("all", "8", 0.75),
        ("001", "1", 1),
        ("002", "2", 0.5),
        ("003", "2", 1),
        ("004", "2", 1),
        ("unenrolled", "1", 0),
    ]
    assert "not trained on unenrolled" in result.stderr
    assert "--min-accuracy" in run_mmid("eval t.csv --min-accuracy 0.8 -o out --model", model, exit_code=4).stderr
    assert Path("out/metrics.csv").exists()
    run_mmid("eval --min-accuracy 1 --model", model, pipeline_outputs / "data")
    assert "no such column" in run_mmid("eval t.csv --by party --model", model, exit_code=1).stderr


def test_eval_rejects_leakage_from_training_data(pipeline_outputs):
    def get_error_message(rows, model="voice"):
        return run_mmid("eval -o out --model", pipeline_outputs / model, write_rows("t.csv", rows), exit_code=1).stderr

    training_row = read_dataset_rows(pipeline_outputs, "train", "voice")[0]
    renamed_row = {"path": shutil.copy(training_row["path"], "renamed.wav"), "person": "002"}
    assert "shares content" in get_error_message([renamed_row])
    val_rows = read_dataset_rows(pipeline_outputs, "val")
    assert "shares content" in get_error_message([row | {"split": "test"} for row in val_rows], "av")

    overlapping_clips = run_mmid("vad --seconds 2 -o recut", pipeline_outputs / "raw").rows
    assert "shares content" in get_error_message([row | {"session": "renamed"} for row in overlapping_clips])

    selected_clips = {(row["source_start"], row["speech"]) for row in read_dataset_rows(pipeline_outputs)}
    training_sessions = {(row["person"], row["session"]) for row in read_dataset_rows(pipeline_outputs, "train")}
    unselected_rows = [
        row
        for row in read_index(pipeline_outputs / "voices")
        if (row["person"], row["session"]) in training_sessions
        and (row["source_start"], row["speech"]) not in selected_clips
    ]
    assert "shares a session of" in get_error_message(unselected_rows)

    face_arguments = ["--model", pipeline_outputs / "face", pipeline_outputs / "data"]
    assert "shares content" in run_mmid("eval --split train", *face_arguments, exit_code=1).stderr
    assert not Path("out").exists()
    assert "optimistic" in run_mmid("eval --split val", *face_arguments).stderr


def test_eval_allows_split_by_item_with_a_note(pipeline_outputs):
    run_mmid("derive --split-by item -o data", pipeline_outputs / "ok")
    run_mmid("train-voice data -o voice")
    assert "optimistic" in run_mmid("eval data --model voice").stderr
    write_rows("undeclared.csv", [row | {"split_by": ""} for row in read_index("data")])
    assert "shares a session" in run_mmid("eval undeclared.csv --model voice", exit_code=1).stderr
    fuse_result = run_mmid("fuse data -o av --voice voice --face", pipeline_outputs / "face", exit_code=1)
    assert "data leakage" in fuse_result.stderr
    assert "data leakage" in run_mmid("eval --model voice", pipeline_outputs / "data", exit_code=1).stderr


def test_eval_reports_fusion_repairs_and_cleaned_items(pipeline_outputs):
    rows = read_dataset_rows(pipeline_outputs, "test")
    face_row = next(row for row in rows if row["person"] == "002" and row["modality"] == "face")
    face_row["path"] = "missing.jpg"
    result = run_mmid("eval -o out", write_rows("t.csv", rows), *build_model_arguments(pipeline_outputs), exit_code=3)
    assert {"person": "002", "wrong_in": "face", "repaired_by": "av"} in read_rows("out/comparison.csv")
    assert list(read_rows("out/people.csv")[0].values()) == ["face", "002", "2", "0.500000", "nothing (1)"]

    test_sessions = {(row["person"], row["session"], row["modality"]) for row in rows}
    rejected_rows = read_rows(pipeline_outputs / "ok/rejected.csv")
    removed_count = sum((row["person"], row["session"], row["modality"]) in test_sessions for row in rejected_rows)
    assert f"clean removed {removed_count} item" in result.stderr


def test_eval_detects_leakage_from_large_recording_with_checksum():
    """A file over 8 MiB has a sampled fingerprint, which differs from the prefix of its `sha256` cell."""
    rows = []
    for voice_index in range(2):
        path = save_audio(f"{voice_index}.wav", np.concatenate([make_speech(voice_index), make_silence(270)]))
        rows.append({"path": path, "person": voice_index, "end": 6, "sha256": str(voice_index) * 64})
    clips = run_mmid("vad -o clips", write_rows("t.csv", rows)).stdout
    run_mmid("train-voice -o model", stdin=clips)
    assert "shares content" in run_mmid("eval t.csv --model model", exit_code=1).stderr
