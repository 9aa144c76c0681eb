"""The contract that train-face and train-voice have with every registered backbone."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import mmid
from mmid.media.image import read_image
from mmid.models.registry import MODELS, resolve_model
from mmid.models.spec import WeightsFile
from support.cli import run_mmid
from support.media import make_speech
from support.shared_data import MODELS_DIRECTORY
from support.tables import read_index, write_rows

# SFace's weights are not in the shared data, so another ONNX file exercises its code path.
SUBSTITUTE_MODELS = {"sface": str(MODELS_DIRECTORY / "mobilefacenet.onnx")}
MODEL_NAMES = [*(name for name, spec in MODELS.items() if spec.task in ("face", "voice")), "timm:test_resnet"]


@pytest.fixture
def small_manifest(pipeline_outputs):
    """One face and one voice per split for each of two people."""
    rows = [row for row in read_index(pipeline_outputs / "data") if row["person"] < "003"]
    return write_rows("small.csv", list({(row["person"], row["split"], row["modality"]): row for row in rows}.values()))


def load_network_inputs(modality, pipeline_outputs):
    if modality == "voice":
        return [make_speech(0)[:20_000], make_speech(1)[:4000], make_speech(1)[:30_000]]
    return [read_image(row["path"])[0] for row in read_index(pipeline_outputs / "faces")[::40][:3]]


@pytest.mark.usefixtures("small_vgg_classifier")
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_backbone_trains_embeds_and_loads_from_a_moved_directory(name, request, pipeline_outputs, small_manifest):
    registered_spec = MODELS.get(name)
    if registered_spec and registered_spec.weights and not registered_spec.requires_torch:
        request.getfixturevalue("shared_data")
    model_name = SUBSTITUTE_MODELS.get(name, name)
    spec = resolve_model(registered_spec.task if registered_spec else "face", model_name)
    options = {f"{spec.task}_model": model_name, "jobs": 1}
    if spec.backbone:
        torch.manual_seed(0)
        network = spec.build_backbone(pretrained=not spec.requires_torch).network
        initial = {key: tensor.contiguous() for key, tensor in network.state_dict().items()}
        save_file(initial, "initial.safetensors")
        options |= {"weights": "initial.safetensors", "unfreeze": 1, "epochs": 2, "batch": 2}

    train = mmid.train_face if spec.task == "face" else mmid.train_voice
    train(small_manifest, "model", **options)
    shutil.move("model", "moved")
    assert len(mmid.evaluate(small_manifest, model="moved", jobs=1).table.rows) == 1

    if spec.backbone:
        weights_path = Path(f"moved/{spec.task}-backbone.safetensors")
        trained = load_file(weights_path)
        changed_keys = [key for key in trained if key not in initial or not torch.equal(initial[key], trained[key])]
        assert 0 < len(changed_keys) < len(trained) / 2
        assert next(iter(initial)) not in changed_keys
        spec = replace(spec, finetuned_weights=WeightsFile.from_path(weights_path))
    network, inputs = spec.load("cpu"), load_network_inputs(spec.task, pipeline_outputs)
    batched = network.embed(inputs)
    unbatched = np.vstack([network.embed([array]) for array in inputs])
    assert np.isfinite(batched).all()
    assert abs(batched - unbatched).max() <= 1e-3 * abs(batched).max()


def test_vggvox_trains_from_random_weights_with_augmentation(small_manifest):
    mmid.train_voice(small_manifest, "model", voice_model="vggvox", augment=True, epochs=1, batch=4, jobs=1)
    assert json.loads(Path("model/model.json").read_text())["backbones"]["voice"]["name"] == "vggvox"
    result = run_mmid("similarity -o out --voice-model vggvox", small_manifest, exit_code=1)
    assert "no published weights" in result.stderr
