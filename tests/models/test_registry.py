"""Model selection, registration, and the strings that cache keys are built from."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from mmid.errors import UsageError
from mmid.models.registry import MODELS, list_model_names, resolve_model
from mmid.models.spec import ModelSpec, WeightsFile
from support.cli import run_mmid
from support.media import make_speech, save_audio

YUNET_SUFFIX = (
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4|BGR 0-255, sides padded to a multiple of 32"
)
# Computed by release 086e81b. A change invalidates users' caches and output directories.
CACHE_IDS = {
    "yunet": f"yunet:YuNet|{YUNET_SUFFIX}",
    "haar": "haar:Haar||grey",
    "haar+yunet": f"haar:HaarAndYuNet|{YUNET_SUFFIX}",
    "sface": "arcface:SFace|0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79"
    "|five-point aligned 112x112, RGB 0-255",
    "hog": "hog:Hog||five-point aligned 64x64, grey",
    "facenet": "tunable:TorchEmbedder||aligned 160x160 with a margin, RGB (x - 127.5) / 128|facenet",
    "vgg16": "tunable:TorchEmbedder||aligned 100x100 with a margin, ImageNet's mean and deviation|vgg16",
    "googlenet": "tunable:TorchEmbedder|1378be20|aligned 256x256 with a margin, RGB (x - 127.5) / 127.5|googlenet",
    "campplus": "campplus:CamPlusPlus|92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"
    "|16 kHz mono, 80 Kaldi filterbanks less their mean",
    "vggvox": "tunable:TorchEmbedder||16 kHz mono, 257-bin spectrogram normalised in each frame|vggvox",
    "mfcc": "mfcc:Mfcc||16 kHz mono, 24 cepstra",
    "silero": "silero:Silero||16 kHz mono, 32 ms frames",
    "energy": "energy:Energy||16 kHz mono, 32 ms frames",
}

NEW_MODEL_SOURCE = """
import numpy as np

from mmid.models.speaker_embedding.filterbanks import compute_filterbanks


class MeanSpectrum:
    def __init__(self, spec, device):
        pass

    def embed(self, waveforms):
        spectra = np.stack([compute_filterbanks(waveform).mean(axis=0) for waveform in waveforms])
        return spectra - spectra.mean(axis=1, keepdims=True)
"""


def test_cache_ids_of_registered_models_are_stable():
    assert {name: MODELS[name].cache_id for name in CACHE_IDS} == CACHE_IDS


def test_cache_ids_of_user_models_are_stable():
    assert resolve_model("face", "timm:test_resnet").cache_id == (
        "tunable:TorchEmbedder||aligned 160x160 with a margin, scaled as timm says|timm:test_resnet"
    )
    empty_sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    Path("empty.onnx").touch()
    spec = resolve_model("face", "empty.onnx")
    assert spec.cache_id == f"arcface:ArcFace|{empty_sha256}|five-point aligned 112x112, RGB (x - 127.5) / 127.5"
    finetuned_spec = replace(spec, finetuned_weights=WeightsFile.from_path(Path("empty.onnx")))
    assert finetuned_spec.cache_id == f"{spec.cache_id}|{empty_sha256}"


def test_stored_training_config_is_stable():
    assert json.dumps(MODELS["googlenet"].training_config.to_stored_dict(), sort_keys=True) == (
        '{"batch": 4, "decay": 0.1, "epochs": 25, "keep_best": true, "lr": 0.002, "optimiser": "sgd", "patience": 5, '
        '"weight_decay": 0.0}'
    )


def test_name_precedes_environment_then_fallback_then_default(monkeypatch):
    monkeypatch.setenv("MMID_DETECTOR", "haar")
    assert resolve_model("detect", "yunet", "haar+yunet").name == "yunet"
    assert resolve_model("detect", None, "haar+yunet").name == "haar"
    monkeypatch.delenv("MMID_DETECTOR")
    assert resolve_model("detect", None, "haar+yunet").name == "haar+yunet"
    assert resolve_model("detect", None).name == "yunet"


def test_model_of_another_task_is_rejected():
    with pytest.raises(UsageError, match=r"--voice-model must be one of campplus, .*, not 'hog'"):
        resolve_model("voice", "hog")


def test_new_embedding_model_takes_one_file_and_one_registry_entry(tmp_path, monkeypatch):
    Path("mean_spectrum.py").write_text(NEW_MODEL_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    spec = ModelSpec(
        name="spectrum",
        task="voice",
        network="mean_spectrum:MeanSpectrum",
        cache_prefix="spectrum",
        license="no weights",
        preprocessing="16 kHz mono",
    )
    monkeypatch.setitem(MODELS, spec.name, spec)

    for voice_index, person in enumerate(["ana", "bob"]):
        save_audio(f"in/{person}/1.wav", make_speech(voice_index)[:30_000])
        save_audio(f"in/{person}/2.wav", make_speech(voice_index)[30_000:60_000])
    rows = run_mmid("similarity in -o out --voice-model spectrum").rows
    assert rows
    assert rows != run_mmid("similarity in -o out --voice-model mfcc").rows
    assert "spectrum" in list_model_names("voice")
    assert "spectrum,voice,,ready" in run_mmid("models list").stdout
