import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import mmid
from support.cli import list_imported_packages, run_mmid
from support.files import read_contents
from support.media import make_portrait, save_image
from support.tables import get_column, read_index, write_rows

FINETUNING_OPTIONS = "-j 1 --face-model timm:test_resnet --weights none --batch 8 --epochs 8 --patience 8 --lr 0.005"


def read_description(model_directory):
    return json.loads(Path(model_directory, "model.json").read_text())


@pytest.fixture(scope="module")
def finetuning_run(pipeline_outputs, tmp_path_factory):
    """The arguments, output directory and history rows of a run from random weights. Read-only, but for reruns."""
    model_directory = tmp_path_factory.mktemp("finetuning") / "model"
    arguments = ["train-face", FINETUNING_OPTIONS, pipeline_outputs / "data", "-o", model_directory]
    return arguments, model_directory, run_mmid(*arguments).rows


def test_model_directory_is_self_describing_and_reproducible(pipeline_outputs):
    run_mmid("train-face -o face", pipeline_outputs / "data")
    contents = read_contents("face")
    assert contents == read_contents(pipeline_outputs / "face")
    assert contents.keys() == {"model.json", "weights.safetensors", "history.csv", "curves.png", "errors.csv"}
    description = read_description("face")
    assert (description["format"], description["labels"]) == (1, ["001", "002", "003", "004"])
    assert sorted(get_column(description["trained_on"], "split")) == ["train"] * 24 + ["val"] * 8
    assert len(run_mmid("train-face -o face --epochs 3", pipeline_outputs / "data").rows) == 4


def test_trains_on_a_directory_with_one_image_per_person():
    for person in range(2):
        save_image(f"in/p{person}/0.png", make_portrait(person))
    assert "no val rows" in run_mmid("train-face in -o model").stderr
    (row,) = run_mmid("predict --model model", save_image("new.png", make_portrait(1, 1))).rows
    assert row["predicted"] == "p1"
    shutil.rmtree("in/p0")
    assert "at least 2 are required" in run_mmid("train-face in -o model", exit_code=1).stderr
    assert "no voices" in run_mmid("train-voice in -o voice", exit_code=1).stderr


def test_manifest_without_splits_gets_a_seeded_validation_split(pipeline_outputs):
    def train_and_read_splits(seed):
        run_mmid("train-face -o model --seed", seed, pipeline_outputs / "faces")
        return get_column(read_description("model")["trained_on"], "split")

    splits = train_and_read_splits(1)
    assert splits.count("val") == pytest.approx(len(splits) / 5, abs=4)
    assert train_and_read_splits(1) == splits != train_and_read_splits(2)


@pytest.mark.parametrize(
    ("options", "exit_code", "message"),
    [
        ("--unfreeze 2", 2, "hog has no trainable parameters"),
        ("--lr 0.1", 2, "require --unfreeze"),
        ("--optimizer adam", 2, "require --unfreeze"),
        ("--face-model vgg16 --unfreeze top", 2, "--unfreeze must be"),
        ("--face-model vgg16 --epochs 0", 2, "--epochs must be"),
        ("--face-model vgg16 --batch 1", 2, "--batch must be"),
        ("--face-model facenet", 1, "HTTP 403"),
        ("--face-model facenet --weights junk.pt", 1, "junk.pt is neither"),
    ],
)
def test_invalid_options_are_rejected_without_output(pipeline_outputs, mock_hub, options, exit_code, message):
    Path("junk.pt").write_text("junk")
    assert message in run_mmid("train-face -o model", pipeline_outputs / "data", options, exit_code=exit_code).stderr
    assert not Path("model").exists()


def test_finetuning_reduces_the_train_loss(finetuning_run):
    _, _, history = finetuning_run
    assert float(history[-1]["train_loss"]) < 0.8 * float(history[0]["train_loss"])


def test_finetuning_rerun_imports_no_torch_and_changes_no_file(finetuning_run):
    arguments, model_directory, _ = finetuning_run
    contents = read_contents(model_directory)
    assert "torch" not in list_imported_packages(*arguments)
    assert read_contents(model_directory) == contents


def test_fused_model_contains_the_finetuned_backbone(finetuning_run, pipeline_outputs):
    _, model_directory, _ = finetuning_run
    shutil.copytree(model_directory, "model")
    mmid.fuse(pipeline_outputs / "data", "av", face="model", voice=pipeline_outputs / "voice", jobs=1)
    shutil.rmtree("model")
    assert (
        read_contents("av")["face-backbone.safetensors"] == read_contents(model_directory)["face-backbone.safetensors"]
    )
    assert float(mmid.evaluate(pipeline_outputs / "data", model="av", jobs=1).table.rows[0]["accuracy"]) > 0.7


def test_batch_norm_finetuning_stops_early_and_changes_only_batch_norm(finetuning_run, pipeline_outputs):
    _, model_directory, _ = finetuning_run
    # With permuted validation labels, fitting the train split must raise the validation loss.
    next_person = {"001": "002", "002": "003", "003": "004", "004": "001"}
    rows = [
        row | {"person": next_person[row["person"]]} if row["split"] == "val" else row
        for row in read_index(pipeline_outputs / "data")
    ]
    weights_path = model_directory / "face-backbone.safetensors"
    result = mmid.train_face(
        write_rows("permuted.csv", rows),
        "model",
        face_model="timm:test_resnet",
        weights=weights_path,
        unfreeze="bn",
        augment=True,
        optimiser="sgd",
        lr=0.1,
        lr_decay=0,
        patience=1,
        jobs=1,
    )
    assert len(result.table.rows) == read_description("model")["kept_epoch"] + 1 < 15
    initial, trained = load_file(weights_path), load_file("model/face-backbone.safetensors")
    assert {initial[name].dim() for name in initial if not torch.equal(initial[name], trained[name])} == {0, 1}
