"""`train-slr`, and `eval` and `predict` on its models."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from signal import SIGKILL

import cv2
import numpy as np
import pytest

import mmid
from mmid.choices import Objective
from mmid.runtime.progress import progress_callback
from support.cli import list_imported_packages, run_mmid, split_arguments
from support.files import read_contents
from support.media import make_portrait, save_image
from support.signs import SIGNS, SKIN_COLOR, make_hand_image, save_sign_dataset
from support.tables import get_column, read_rows, write_rows

FAST_OPTIONS = {"recipe": "paper", "size": 24, "epochs": 12, "lr": 1e-3, "batch": 8, "jobs": 1}
FAST_FLAGS = " ".join(f"--{name} {value}" for name, value in FAST_OPTIONS.items())

# Runs the command line, and sends itself SIGKILL after it saves the checkpoint of epoch 3.
KILLED_RUN_SCRIPT = """
import os, signal
from mmid.cli.app import main
from mmid.training import trainer

save_checkpoint = trainer.Checkpoint.save

def save_and_kill(checkpoint, task, optimizers, state):
    save_checkpoint(checkpoint, task, optimizers, state)
    if len(state.epochs) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

trainer.CHECKPOINT_INTERVAL_SECONDS = -1
trainer.Checkpoint.save = save_and_kill
main()
"""


@pytest.fixture(scope="module")
def sign_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("signs")


@pytest.fixture(scope="module", autouse=True)
def sign_rows(sign_directory):
    """Fill `sign_directory` with five signers, three signs and four takes."""
    return save_sign_dataset(sign_directory)


@pytest.fixture(scope="module")
def model_directory(sign_directory, tmp_path_factory):
    """A model trained on `sign_directory` with `FAST_FLAGS`. Read-only."""
    directory = tmp_path_factory.mktemp("trained") / "model"
    run_mmid("train-slr", sign_directory, "-o", directory, FAST_FLAGS)
    return directory


def read_description(directory):
    return json.loads(Path(directory, "model.json").read_text())


def get_training_error(*arguments):
    return run_mmid("train-slr -o model", *arguments, exit_code=1).stderr


@pytest.mark.parametrize("objective", Objective)
def test_every_objective_converges(sign_directory, objective):
    result = mmid.train_slr(sign_directory, "model", objective=objective, triplet_weight=0.1, **FAST_OPTIONS)
    assert float(result.table.rows[read_description("model")["kept_epoch"] - 1]["val_accuracy"]) > 0.6


def test_directory_is_split_by_signer_and_evaluated_on_test_signer(sign_directory, model_directory):
    signer_splits = read_description(model_directory)["signers"]
    assert sorted(signer_splits.values()) == ["test", "train", "train", "train", "val"]
    rows = run_mmid("eval --by signer -o report", sign_directory, "--model", model_directory).rows
    assert [signer_splits.get(row["group"]) for row in rows] == [None, "test"]
    assert rows[0]["n"] == "12"
    assert float(rows[0]["accuracy"]) > 0.6
    assert get_column(read_rows("report/signs.csv"), "n") == ["4"] * 3
    assert "t-SNE" in Path("report/report.html").read_text()


def test_predict_classifies_new_signer(model_directory):
    result = mmid.predict(save_image("new.png", make_hand_image("up", 7)), model=model_directory)
    assert result.table.rows[0]["predicted"] == "up"


def test_rerun_reuses_model_without_importing_torch(sign_directory, model_directory):
    shutil.copytree(model_directory, "model")
    assert "torch" not in list_imported_packages("train-slr -o model", sign_directory, FAST_FLAGS)
    assert read_contents("model") == read_contents(model_directory)


@pytest.mark.parametrize(
    ("cells", "expected_error"),
    [({"split": "test"}, "trained or validated on the signers"), ({"signer": "new"}, "shares content")],
)
def test_eval_rejects_leakage(sign_rows, model_directory, cells, expected_error):
    table_path = write_rows("table.csv", [row | cells for row in sign_rows])
    assert expected_error in run_mmid("eval", table_path, "--model", model_directory, exit_code=1).stderr


def test_fuse_rejects_sign_model(sign_directory, model_directory):
    result = run_mmid("fuse -o av", sign_directory, "--face", model_directory, "--voice", model_directory, exit_code=1)
    assert "sign model" in result.stderr


def test_splits_reports_every_run_and_statistics(sign_directory):
    summary = mmid.train_slr(sign_directory, "model", splits=3, **FAST_OPTIONS).summary
    *run_rows, mean_row, _, minimum_row, maximum_row = read_rows("model/splits.csv")
    accuracies = [float(row["test_accuracy"]) for row in run_rows]
    assert [float(row["test_accuracy"]) for row in (mean_row, minimum_row, maximum_row)] == pytest.approx(
        [np.mean(accuracies), min(accuracies), max(accuracies)], abs=1e-5
    )
    assert len(set(get_column(run_rows, "test_signers"))) > 1
    assert "deviation" in summary


def test_search_reports_every_run_and_saves_best(sign_directory):
    mmid.train_slr(sign_directory, "model", search=True, objective="plain", **FAST_OPTIONS)
    rows = read_rows("model/search.csv")
    best_row = min(rows, key=lambda row: (-float(row["val_accuracy"]), float(row["val_loss"])))
    assert len(rows) == 4
    assert read_description("model")["recipe"]["schedule"]["lr"] == float(best_row["lr"])


def test_invalid_splits_save_no_model(sign_directory, sign_rows):
    overlapping_rows = [row | {"split": "train" if index else "test"} for index, row in enumerate(sign_rows)]
    assert "s0 is in both" in get_training_error(write_rows("table.csv", overlapping_rows))
    assert "need one each" in get_training_error(write_rows("table.csv", sign_rows[:24]))
    assert "no labelled sign images" in get_training_error(sign_directory / "s0/up")
    duplicate_rows = [row | {"signer": f"s{index}"} for index in range(3) for row in sign_rows[:12]]
    assert "are the same image" in get_training_error(write_rows("table.csv", duplicate_rows))
    assert not read_contents("model")


def test_splits_option_requires_test_signer_before_training():
    paths = [save_image(f"{index}.png", make_portrait(index)) for index in range(2)]
    write_rows("table.csv", [{"path": path, "sign": path.stem, "signer": "a", "split": "train"} for path in paths])
    with pytest.raises(mmid.MmidError, match="scored on test signers"):
        mmid.train_slr("table.csv", "model", recipe="paper", epochs=1, splits=2, jobs=1)
    assert not Path("model").exists()


def test_exclude_applies_to_signers_parsed_from_file_names():
    for index, name in enumerate(["aaaaaaa1", "bbbbbba1", "cccccca1"]):
        save_image(f"signs/{name}.pgm", make_portrait(index)[:, :, 0])
    Path("exclude.txt").write_text("cccccc\n")
    with pytest.raises(mmid.MmidError, match="there are 2 signers"):
        mmid.train_slr("signs", "model", recipe="paper", epochs=1, exclude="exclude.txt", jobs=1)


def test_unconverged_run_saves_no_model_and_is_cached(sign_directory):
    arguments = sign_directory, FAST_FLAGS, "--lr 0 --epochs 1"
    assert "training did not converge: train accuracy 0.33, chance level 0.33" in get_training_error(*arguments)
    assert not read_contents("model")

    # The message that release 086e81b stored for this run.
    stored_message = "is stuck at chance, with 33% of its own pictures right where guessing gets 33%"
    with closing(sqlite3.connect("model/.mmid/ledger.sqlite")) as database, database:
        query = "UPDATE entry SET value = json_set(value, '$.scores.stuck', ?) WHERE section = 'work'"
        database.execute(query, [stored_message])
    assert f"training {stored_message}, so no model is saved" in get_training_error(*arguments)


def test_diverged_run_saves_no_model(sign_directory):
    assert "training diverged: non-finite loss" in get_training_error(sign_directory, FAST_FLAGS, "--lr 1e30")
    assert not read_contents("model")


def test_default_recipe_loads_timm_weights_from_file(sign_directory, sign_rows):
    import timm
    import torch
    from safetensors.torch import save_file

    with torch.random.fork_rng():
        torch.manual_seed(0)
        save_file(timm.create_model("test_resnet").state_dict(), "initial.safetensors")
    cluttered_rows = []
    for index, row in enumerate(sign_rows[::6]):
        noise = np.random.default_rng(index).integers(90, size=(48, 48, 3), dtype=np.uint8)
        cluttered_rows.append(row | {"path": save_image(f"{index}.png", make_hand_image(row["sign"], 1) | noise)})
    write_rows("table.csv", sign_rows + cluttered_rows)
    options = {"weights": "initial.safetensors", "size": 32, "epochs": 25, "objective": "both", "jobs": 1}

    mmid.train_slr("table.csv", "model", encoder="test_resnet", **options)

    assert float(mmid.evaluate("table.csv", model="model").table.rows[0]["accuracy"]) > 0.6
    with pytest.raises(mmid.MmidError, match="is not for this network"):
        mmid.train_slr(sign_directory, "mismatched", encoder="resnet10t", **options)


def test_failed_encoder_download_suggests_weights_option(sign_directory, mock_hub, monkeypatch, tmp_path):
    # huggingface_hub reads its environment variables once, on import.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    template = mock_hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", mock_hub.url)
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    assert "pass --weights" in get_training_error(sign_directory)
    assert "resnet18.a1_in1k" in mock_hub.requested_paths[-1]


def test_triesch_and_mklm_layouts_are_recognized():
    for signer_index, signer in enumerate(("aaaaaa", "bbbbbb", "cccccc")):
        for letter, sign in zip("abc", SIGNS, strict=True):
            for take in (1, 2, 3):
                image = make_hand_image(sign, signer_index, take)
                save_image(f"triesch/{signer}{letter}{take}.pgm", image[:, :, 0])
                mklm_prefix = f"mklm/acquisitions/P{signer_index}/G{ord(letter)}/{take}"
                save_image(f"{mklm_prefix}_rgb.png", image)
                save_image(f"{mklm_prefix}_depth.png", make_hand_image(sign, 0)[:, :, 0])
    for name, labels, channel_count in (("triesch", ["a", "b", "c"], 1), ("mklm", ["G97", "G98", "G99"], 3)):
        mmid.train_slr(name, f"{name}-model", **FAST_OPTIONS | {"epochs": 50, "batch": 3})
        description = read_description(f"{name}-model")
        assert description["labels"] == labels
        assert description["preprocessing"]["channels"] == channel_count
        assert len(description["trained_on"]) == 18
    rows = mmid.evaluate("triesch", model="triesch-model", by="background").table.rows
    assert [(row["group"], row["n"]) for row in rows] == [("all", "9"), ("complex", "3"), ("uniform", "6")]


@pytest.mark.parametrize("crop", ["box", "hand"])
def test_crop_excludes_face_and_is_repeated_by_predict(sign_rows, crop):
    face = (make_portrait(0)[:, :, :1] / 255 * 0.6 + 0.4) * SKIN_COLOR
    rows = []
    for index, row in enumerate(sign_rows):
        image = np.zeros((270, 480, 3), np.uint8)
        image[45:195, 180:300] = face[45:195, 180:300]
        left, top = 10 + 7 * (index % 11), 20 + 3 * index
        image[top : top + 48, left : left + 48] = cv2.imread(str(row["path"]))[:, :, ::-1]
        bbox_cells = {"x": left, "y": top, "w": 48, "h": 48} if crop == "box" else {}
        rows.append(row | bbox_cells | {"path": save_image(f"{index}.png", image)})
    rows.append(rows[0] | {"path": save_image("empty.png", np.zeros((9, 9, 3), np.uint8))})

    result = mmid.train_slr(write_rows("table.csv", rows), "model", crop=crop, **FAST_OPTIONS | {"epochs": 25})

    assert [Path(failure.row["path"]).name for failure in result.failures] == ["empty.png"]
    predictions = mmid.predict("table.csv", model="model", jobs=1).table.rows[:-1]
    assert np.mean([row["predicted"] == row["sign"] for row in predictions]) > 0.8


def test_killed_run_resumes_to_identical_model(sign_directory, model_directory):
    arguments = split_arguments(["train-slr -o model", sign_directory, FAST_FLAGS])
    assert subprocess.run([sys.executable, "-c", KILLED_RUN_SCRIPT, *arguments], check=False).returncode == -SIGKILL
    assert Path("model/.mmid/kept/checkpoint").exists()
    assert not read_contents("model")

    progress_reports = []
    token = progress_callback.set(lambda *report: progress_reports.append(report))
    try:
        mmid.train_slr(sign_directory, "model", **FAST_OPTIONS)
    finally:
        progress_callback.reset(token)

    assert [epoch for label, epoch, _ in progress_reports if label == "epochs"] == list(range(4, 13))
    assert read_contents("model") == read_contents(model_directory)
