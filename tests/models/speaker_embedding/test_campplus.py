import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from mmid.errors import MmidError
from mmid.models.registry import MODELS
from mmid.models.speaker_embedding import campplus_embedder
from support.cli import list_imported_packages
from support.media import SAMPLE_RATE, make_speech, save_audio
from support.shared_data import MODELS_DIRECTORY, SHARED_DIRECTORY

SPEC = MODELS["campplus"]


def compute_min_cosine(embeddings, expected_embeddings):
    norm_products = np.linalg.norm(embeddings, axis=1) * np.linalg.norm(expected_embeddings, axis=1)
    return (np.sum(embeddings * expected_embeddings, axis=1) / norm_products).min()


@pytest.mark.parametrize("runtime", ["onnxruntime", "torch"])
def test_embeddings_match_the_reference_in_batches_of_mixed_lengths(shared_data, monkeypatch, runtime):
    monkeypatch.setattr(campplus_embedder, "MAX_BATCH_FRAMES", 1300)
    onnx_network = SPEC.load("cpu")
    network = campplus_embedder.BatchedEmbedder(SPEC, "cpu") if runtime == "torch" else onnx_network
    references = json.loads((MODELS_DIRECTORY / "campplus_reference.json").read_text())
    clips = []
    for reference in references:
        start, stop = reference["start"] * SAMPLE_RATE, reference["end"] * SAMPLE_RATE
        clips.append(soundfile.read(SHARED_DIRECTORY / reference["file"], start=start, stop=stop, dtype="float32")[0])
    expected_embeddings = np.array([reference["embedding"] for reference in references])
    assert compute_min_cosine(network.embed(clips), expected_embeddings) > 0.9999

    mixed_clips = [clips[2][:length] for length in (4000, 32_400, 100_000, 33_000, 47_000, 48_000)]
    single_embeddings = np.vstack([onnx_network.embed([clip]) for clip in mixed_clips])
    assert compute_min_cosine(network.embed(mixed_clips), single_embeddings) > 0.99999


def test_state_dict_equals_the_published_checkpoint(shared_data):
    state_dict = SPEC.build_backbone(pretrained=True).network.state_dict()
    checkpoint = torch.load(MODELS_DIRECTORY / SPEC.weights.filename, weights_only=True)
    assert list(state_dict) == list(checkpoint)
    assert all(torch.equal(state_dict[name], tensor) for name, tensor in checkpoint.items())


def test_training_reaches_every_parameter_and_keeps_batch_norm_statistics():
    random_state = torch.get_rng_state()
    backbone = SPEC.build_backbone(pretrained=False).train()
    assert torch.equal(torch.get_rng_state(), random_state)
    initial_buffers = [buffer.clone() for buffer in backbone.buffers()]
    backbone(torch.randn(2, 80, 30)).square().sum().backward()
    assert all(parameter.grad is not None for parameter in backbone.parameters())
    assert all(map(torch.equal, backbone.buffers(), initial_buffers))


def test_cpu_embedding_imports_neither_torch_nor_onnx(shared_data):
    for voice_index, person in enumerate(["ana", "bob"]):
        save_audio(f"in/{person}/clip.wav", make_speech(voice_index)[:12_345])
    packages = list_imported_packages("similarity in -o out --device cpu")
    assert "onnxruntime" in packages
    assert not {"torch", "onnx"} & packages


def test_failed_export_is_one_error_and_caches_nothing(shared_data, monkeypatch):
    monkeypatch.setenv("MMID_CACHE", "cache")
    monkeypatch.setattr(campplus_embedder, "EXPORT_MODULE", "missing_module")
    with pytest.raises(MmidError, match=r"cannot export .* No module named missing_module"):
        SPEC.load("cpu")
    assert list(Path("cache/models").iterdir()) == []
