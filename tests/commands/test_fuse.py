import json
import shutil
from pathlib import Path

import pytest

from support.cli import run_mmid
from support.tables import get_column, read_index, write_rows


@pytest.mark.parametrize("method", ["robust", "product", "concat"])
def test_fused_model_is_self_contained_and_predicts_from_either_modality(pipeline_outputs, method):
    for modality in ("face", "voice"):
        shutil.copytree(pipeline_outputs / modality, modality)
    run_mmid("fuse --face face --voice voice -o av --method", method, pipeline_outputs / "data")
    for modality in ("face", "voice"):
        shutil.rmtree(modality)
    shutil.move("av", "moved")

    test_rows = [row for row in read_index(pipeline_outputs / "data") if row["split"] == "test"]
    pair_predictions = run_mmid("predict --model moved", write_rows("test.csv", test_rows)).rows
    assert get_column(pair_predictions, "predicted") == get_column(test_rows, "person")
    assert get_column(pair_predictions[::2], "confidence") == get_column(pair_predictions[1::2], "confidence")

    voice_predictions = run_mmid("predict --model moved", pipeline_outputs / "data/voice/test").rows
    assert get_column(voice_predictions, "predicted") == get_column(voice_predictions, "person")
    assert min(map(float, get_column(voice_predictions, "confidence"))) > 0.25


def test_fuse_omits_excluded_people(pipeline_outputs):
    Path("excluded.txt").write_text("001\n")
    models = ["--face", pipeline_outputs / "face", "--voice", pipeline_outputs / "voice"]
    run_mmid("fuse -o av --exclude excluded.txt", *models, pipeline_outputs / "data")
    assert json.loads(Path("av/model.json").read_text())["labels"] == ["002", "003", "004"]


def test_fuse_rejects_a_model_of_the_wrong_modality(pipeline_outputs):
    models = ["--face", pipeline_outputs / "voice", "--voice", pipeline_outputs / "voice"]
    assert "--face requires" in run_mmid("fuse -o av", *models, pipeline_outputs / "data", exit_code=1).stderr


def test_fuse_rejects_an_input_without_pairs(pipeline_outputs):
    models = ["--face", pipeline_outputs / "face", "--voice", pipeline_outputs / "voice"]
    assert "no face paired" in run_mmid("fuse -o av", *models, pipeline_outputs / "ok", exit_code=1).stderr
