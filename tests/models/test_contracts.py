"""The contract of each task, checked for every registered model."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from mmid.errors import UsageError
from mmid.models.face_embedding.crop import CROP_PIXELS
from mmid.models.registry import MODELS, list_model_names, resolve_model
from mmid.models.spec import WeightsFile
from mmid.models.vad.base import FRAME_SAMPLES
from support.media import make_portrait, make_silence, make_speech
from support.shared_data import MODELS_DIRECTORY

EMBEDDING_MODEL_NAMES = [*list_model_names("face"), *list_model_names("voice"), "timm:test_resnet"]
# From release 086e81b: a digest of the backbone's tensor names, and the number of blocks that --unfreeze counts.
# Stored models and training checkpoints depend on both.
BACKBONE_LAYOUTS = {
    "sface": ("8f287fd415344796", 8),
    "facenet": ("c0cdc53c8f413dfb", 13),
    "googlenet": ("0ad83f6a25bd5a64", 12),
    "vgg16": ("517f79ec85175288", 6),
    "timm:test_resnet": ("0abe3b37decaeb94", 5),
    "campplus": ("132a4d5edc622ee9", 6),
    "vggvox": ("ae8871609635d35b", 6),
}


def resolve_testable_model(name, request):
    """Return the model's spec, or skip the test if it needs shared weights that are absent."""
    spec = MODELS.get(name) or resolve_model("face", name)
    if spec.weights and not spec.requires_torch:
        request.getfixturevalue("shared_data")
    if name == "sface":  # its weights are not in the shared data, so another ONNX file exercises the same code
        return resolve_model("face", MODELS_DIRECTORY / "mobilefacenet.onnx")
    return spec


@cache
def make_inputs(task):
    if task == "voice":
        return [make_speech(0)[:20_000], make_speech(1)[:4000], make_speech(1)[:30_000]]
    return [make_portrait(index)[55 : 55 + CROP_PIXELS, 160 : 160 + CROP_PIXELS] for index in range(3)]


@pytest.mark.parametrize("name", list_model_names("detect"))
def test_detector_finds_one_face_with_landmarks_inside_its_box(name, request):
    detector = resolve_testable_model(name, request).load("cpu")
    (detection,) = detector.detect(make_portrait(0))
    assert (detection.bbox.shape, detection.landmarks.shape) == ((4,), (5, 2))
    assert np.all(
        (detection.landmarks > detection.top_left) & (detection.landmarks < detection.top_left + detection.size)
    )
    assert 0 < detection.score <= 1
    assert detector.detect(np.zeros((50, 70, 3), np.uint8)) == []


@pytest.mark.parametrize("name", list_model_names("vad"))
def test_vad_scores_speech_above_silence_for_any_block_size(name):
    detector = MODELS[name].load("cpu")
    samples = np.concatenate([make_silence(1), make_speech()])[: 120 * FRAME_SAMPLES]
    probabilities = detector.compute_speech_probabilities([samples])
    assert probabilities.shape == (120,)
    assert probabilities[:30].max() < 0.5 < np.median(probabilities[35:])
    assert detector.compute_speech_probabilities(np.split(samples, 4)) == pytest.approx(probabilities, abs=1e-4)
    assert detector.compute_speech_probabilities([]).shape == (0,)


@pytest.mark.usefixtures("small_vgg_classifier")
@pytest.mark.parametrize("name", EMBEDDING_MODEL_NAMES)
def test_embedding_model_is_batch_independent_and_keeps_its_tensor_names(name, request):
    spec = resolve_testable_model(name, request)
    if spec.backbone:
        backbone = spec.build_backbone(pretrained=not spec.requires_torch)
        backbone.add_head()
        blocks = backbone.get_blocks()
        assert sum(map(len, blocks)) == len(list(backbone.parameters()))
        if name in BACKBONE_LAYOUTS:
            names_digest = hashlib.sha256("\n".join(backbone.state_dict()).encode()).hexdigest()[:16]
            assert (names_digest, len(blocks)) == BACKBONE_LAYOUTS[name]
        backbone.unfreeze("1", name)
        assert [all(parameter.requires_grad for parameter in block) for block in blocks[-2:]] == [False, True]
        with pytest.raises(UsageError, match=f"has {len(blocks)} blocks"):
            backbone.unfreeze(str(len(blocks) + 1), name)
        if spec.requires_torch:  # use the random weights in place of a download
            save_file(backbone.network.state_dict(), "weights.safetensors")
            spec = replace(spec, finetuned_weights=WeightsFile.from_path(Path("weights.safetensors")))

    network, inputs = spec.load("cpu"), make_inputs(spec.task)
    embeddings = network.embed(inputs)
    assert embeddings.ndim == 2
    assert np.isfinite(embeddings).all()
    single_embeddings = np.vstack([network.embed([array]) for array in inputs])
    assert np.abs(embeddings - single_embeddings).max() <= 1e-3 * np.abs(embeddings).max()


@pytest.mark.parametrize("name", ["sface", "campplus"])
def test_backbone_matches_the_onnx_network(name, request):
    spec = resolve_testable_model(name, request)
    backbone, network = spec.build_backbone(pretrained=True).eval(), spec.load("cpu")
    for array in make_inputs(spec.task):
        embedding = backbone(torch.from_numpy(backbone.prepare_input(array).copy())[None])
        assert torch.cosine_similarity(embedding, torch.from_numpy(network.embed([array]))).item() > 0.995
