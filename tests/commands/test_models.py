"""`mmid models`, and how other commands obtain and select models."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import mmid
from support.cli import run_mmid, run_mmid_subprocess
from support.media import make_portrait, save_image
from support.shared_data import MODELS_DIRECTORY
from support.tables import get_column

YUNET_PATH = MODELS_DIRECTORY / "face_detection_yunet_2023mar.onnx"
YUNET_URL_PATH = f"/opencv/face_detection_yunet/resolve/3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/{YUNET_PATH.name}"


@pytest.fixture(autouse=True)
def _disabled_telemetry(monkeypatch):
    """huggingface_hub makes extra requests if another test imported it before mmid could disable its telemetry."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)


def get_status(name):
    return next(row["status"] for row in run_mmid("models list").rows if row["name"] == name)


def test_list_reports_the_status_of_every_model():
    result = mmid.list_models()
    assert result.table.columns == ["name", "job", "default", "status", "licence", "origin", "sha256", "file"]
    statuses = {row["name"]: row["status"] for row in result.table.rows}
    assert [statuses[name] for name in ("sface", "haar", "vgg16", "vggvox")] == [
        "to download",
        "ready",
        "from timm",
        "untrained",
    ]
    assert [row["name"] for row in result.table.rows if row["default"]] == ["yunet", "sface", "campplus", "silero"]


def test_pull_accepts_a_single_name_as_a_string():
    assert get_column(mmid.pull_models("haar").table.rows, "name") == ["haar"]


def test_pull_stops_at_the_first_failure_and_commands_do_not_fall_back(mock_hub):
    assert "HTTP 403" in run_mmid("models pull", exit_code=1).stderr
    assert mock_hub.requested_paths == [YUNET_URL_PATH]
    image_path = save_image("a.png", make_portrait(0))
    message = run_mmid("extract-faces -o out --detector yunet", image_path, exit_code=1).stderr
    assert all(remedy in message for remedy in ("mmid models pull", "MMID_MODELS", "--detector haar"))
    assert not Path("out").exists()
    assert (get_status("yunet"), get_status("silero"), get_status("hog")) == ("to download", "ready", "ready")
    run_mmid("models pull nonexistent", exit_code=2)


def test_weights_are_downloaded_once_and_verified(shared_data, mock_hub, monkeypatch):
    monkeypatch.delenv("MMID_MODELS")
    monkeypatch.setenv("MMID_CACHE", "cache")
    mock_hub.files[YUNET_PATH.name] = YUNET_PATH.read_bytes()[:-1]
    assert "wrong SHA-256" in run_mmid("models pull yunet", exit_code=1).stderr
    assert list(Path("cache/models").iterdir()) == []

    mock_hub.files[YUNET_PATH.name] = YUNET_PATH.read_bytes()
    assert len(run_mmid("extract-faces -o out", save_image("a.png", make_portrait(0))).rows) == 1
    run_mmid("models pull yunet")
    assert mock_hub.requested_paths == [YUNET_URL_PATH] * 4  # two downloads, each a HEAD and a GET request

    Path("cache/models", YUNET_PATH.name).write_bytes(b"truncated")
    assert get_status("yunet") == "damaged"
    user_directory = shutil.copytree("cache/models", "user-models")
    assert "is not the yunet file" in run_mmid("models pull yunet", MMID_MODELS=user_directory, exit_code=1).stderr
    assert get_column(run_mmid("models pull yunet").rows, "status") == ["ready"]


def test_hugging_face_download_is_silent_and_leaves_one_copy(mock_hub):
    filename = "facenet_20180402_114759_vggface2.pth"
    mock_hub.files[filename] = b"weights"
    assert run_mmid_subprocess("models pull facenet -q", MMID_CACHE="cache", HF_HOME="hub-home").stderr == ""
    assert [path for path in Path().rglob("*") if path.is_file()] == [Path("cache/models", filename)]


def test_onnx_face_model_with_fixed_batch_size_is_copied_into_the_model_directory(shared_data):
    model = onnx.load(MODELS_DIRECTORY / "mobilefacenet.onnx")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, "fixed.onnx")
    images = shared_data / "faces/lfw10-colour"
    fixed_batch_scores = get_column(run_mmid("similarity -o out --face-model fixed.onnx", images).rows, "similarity")
    expected_scores = get_column(run_mmid("similarity -o out", images).rows, "similarity")
    assert np.array(fixed_batch_scores, float) == pytest.approx(np.array(expected_scores, float), abs=2e-3)

    run_mmid("train-face -o model --face-model fixed.onnx", images)
    Path("fixed.onnx").write_text("not an ONNX model")
    gray_images = shared_data / "faces/lfw158/Colin_Powell"
    assert set(get_column(run_mmid("predict --model model", gray_images).rows, "predicted")) == {"Colin_Powell"}
    assert "not a usable ONNX" in run_mmid("similarity -o out --face-model fixed.onnx", images, exit_code=1).stderr
    assert "3x112x112" in run_mmid("similarity -o out --face-model", YUNET_PATH, images, exit_code=1).stderr


def test_unknown_models_and_unavailable_devices_are_rejected():
    image_path = save_image("in/ana/a.png", make_portrait(0))
    assert "sface, hog, facenet" in run_mmid("similarity in -o out --face-model best", exit_code=2).stderr
    assert "no such face model" in run_mmid("similarity in -o out --face-model missing.onnx", exit_code=1).stderr
    assert "--device" in run_mmid("extract-faces -o out --device gpu", image_path, exit_code=2).stderr
    assert "no cuda:99 device" in run_mmid("extract-faces -o out --device cuda:99", image_path, exit_code=1).stderr
