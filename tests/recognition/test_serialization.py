import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from mmid.errors import MmidError
from mmid.recognition.serialization import load_recognition_model, serialize_model
from support.cli import run_mmid


def test_stored_keys_and_tensor_names_are_stable(pipeline_outputs):
    description = json.loads((pipeline_outputs / "av/model.json").read_text())
    assert list(description) == [
        *("format", "weights_sha256", "kept_epoch"),
        *("kind", "backbones", "method", "detector", "run", "labels", "names", "trained_on"),
    ]
    assert description["kind"] == "person"
    assert list(description["backbones"]) == ["face", "voice"]
    assert list(description["backbones"]["face"]) == ["name", "sha256", "tuned_sha256", "preprocessing"]
    assert list(description["trained_on"][0]) == ["split", "split_by", "person", "units", "spans"]
    assert load_file(pipeline_outputs / "av/weights.safetensors").keys() == {
        f"{modality}.{name}"
        for modality in ("face", "voice")
        for name in ("mean", "projection", "weight", "centres", "levels")
    }


def test_loaded_model_serializes_to_its_stored_form(pipeline_outputs):
    description, tensors = serialize_model(load_recognition_model(pipeline_outputs / "av"))
    stored_description = json.loads((pipeline_outputs / "av/model.json").read_text())
    assert json.loads(json.dumps(description)).items() <= stored_description.items()
    for name, stored_tensor in load_file(pipeline_outputs / "av/weights.safetensors").items():
        assert np.array_equal(tensors[name], stored_tensor)


def test_missing_damaged_and_newer_models_are_reported(pipeline_outputs):
    data = pipeline_outputs / "data"
    assert "is not a model" in run_mmid("eval --model", data, data, exit_code=1).stderr
    shutil.copytree(pipeline_outputs / "face", "model")
    shutil.copy(pipeline_outputs / "voice/weights.safetensors", "model")
    assert "damaged" in run_mmid("eval --model model", data, exit_code=1).stderr
    Path("model/model.json").write_text('{"format": 2}')
    assert "newer mmid" in run_mmid("eval --model model", data, exit_code=1).stderr


@pytest.mark.parametrize(
    "changes",
    [
        {"labels": ["001"]},
        {"trained_on": None},
        {"backbones": {"face": {"name": "hog", "sha256": "0", "tuned_sha256": None, "preprocessing": ""}}},
    ],
)
def test_inconsistent_description_is_reported_as_damage(pipeline_outputs, changes):
    shutil.copytree(pipeline_outputs / "face", "model")
    description_path = Path("model/model.json")
    description_path.write_text(json.dumps(json.loads(description_path.read_text()) | changes))
    with pytest.raises(MmidError, match="damaged"):
        load_recognition_model("model")
