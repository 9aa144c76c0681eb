"""`mmid similarity`, and the embedding step that it shares with the training commands."""

from pathlib import Path

import numpy as np
import pytest

import mmid
from mock_parliament import render_frame
from support.cli import list_imported_packages, run_mmid
from support.media import make_silence, make_speech, save_audio, save_image
from support.tables import get_column, read_index, read_rows, write_rows


def test_matrices_agree_with_item_and_person_means(pipeline_outputs):
    rows = run_mmid("similarity -o out", pipeline_outputs / "faces").rows
    assert len(rows) == len(read_index(pipeline_outputs / "faces"))
    for person_row in read_rows("out/people.csv"):
        person = person_row["person"]
        matrix_rows = read_rows(f"out/matrices/{person}.csv")
        matrix = np.array([[float(cell) for cell in list(row.values())[1:]] for row in matrix_rows])
        assert matrix.shape == (int(person_row["items"]),) * 2
        expected_means = (matrix.sum(1) - 1) / (len(matrix) - 1)
        assert float(person_row["similarity"]) == pytest.approx(expected_means.mean(), abs=2e-3)
        item_means = sorted((row["path"], float(row["similarity"])) for row in rows if row["person"] == person)
        assert [mean for _, mean in item_means] == pytest.approx(expected_means, abs=2e-3)
    assert all(row["nearest"] not in ("", row["person"]) for row in rows)


def test_second_modality_moves_matrices_into_subdirectories(pipeline_outputs):
    faces, voices = (read_index(pipeline_outputs / name)[::8] for name in ("faces", "voices"))
    run_mmid("similarity -o out", write_rows("faces.csv", faces))
    run_mmid("similarity -o out faces.csv", write_rows("voices.csv", voices))
    assert sorted(path.name for path in Path("out/matrices").iterdir()) == ["face", "voice"]


def test_large_matrix_is_subsampled(pipeline_outputs, monkeypatch):
    monkeypatch.setattr("mmid.commands.similarity.MAX_MATRIX_ITEMS", 4)
    rows = [row | {"person": "ana"} for row in read_index(pipeline_outputs / "faces")[:8]]
    result = mmid.similarity(write_rows("table.csv", rows), "out")
    matrix_names = [Path(path).name for path in get_column(read_rows("out/matrices/ana.csv"), "path")]
    assert matrix_names == [Path(path).name for path in sorted(get_column(rows, "path"))[::2]]
    assert get_column(read_rows("out/people.csv"), "items") == ["8"]
    assert result.notes == ["matrices subsampled to 4 evenly spaced items: ana"]


def test_unusable_items_are_reported_and_not_embedded():
    save_image("in/ana/empty.png", render_frame(None))
    save_audio("in/ana/good.wav", make_speech())
    save_audio("in/ana/silent.wav", make_silence(3))
    save_audio("in/ana/short.wav", make_speech()[8000:8320])
    save_audio("in/ana/no_samples.wav", make_silence(0))
    result = run_mmid("similarity in -o out", exit_code=3)
    assert [Path(path).name for path in get_column(result.rows, "path")] == ["good.wav"]
    assert len(read_rows("out/errors.csv")) == 4
    run_mmid("similarity in -o out")
    assert "has no labels" in run_mmid("similarity in/ana -o flat", exit_code=1).stderr
    Path("in/ana/good.wav").unlink()
    assert "none of the items" in run_mmid("similarity in -o out", exit_code=1).stderr


def test_embeddings_are_cached_across_commands_and_paths(pipeline_outputs, monkeypatch):
    monkeypatch.setenv("MMID_CACHE", "cache")
    assert "av" in list_imported_packages("similarity -o scores", pipeline_outputs / "voices")
    assert not list_imported_packages("train-voice -o model", pipeline_outputs / "data") & {"av", "librosa"}
