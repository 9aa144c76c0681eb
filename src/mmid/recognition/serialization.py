"""The stored form of a recognition model: its entries in model.json, its tensors and its backbone files."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from mmid.errors import MmidError
from mmid.evaluation.leakage import TrainingSample
from mmid.manifest.inputs import StrPath
from mmid.models.registry import MODELS, resolve_model, resolve_onnx_face_model
from mmid.models.spec import ModelSpec, WeightsFile
from mmid.recognition.classifier import Classifier
from mmid.recognition.gallery import Gallery, GalleryThresholds
from mmid.recognition.model import ModalityBranch, RecognitionModel
from mmid.signs.model import SIGN_MODEL_KIND, SignModel
from mmid.storage.model_directory import (
    CUSTOM_BACKBONE_FILE,
    TRAINING_SAMPLES_KEY,
    Description,
    Tensors,
    get_finetuned_file_name,
    read_model_directory,
)

RECOGNITION_MODEL_KIND = "person"
CUSTOM_BACKBONE_NAME = "onnx"


class StoredBackbone(msgspec.Struct, frozen=True, kw_only=True):
    name: str = msgspec.field(name="name")
    weights_sha256: str | None = msgspec.field(name="sha256")
    finetuned_sha256: str | None = msgspec.field(name="tuned_sha256")
    preprocessing: str = msgspec.field(name="preprocessing")


class StoredModel(msgspec.Struct, frozen=True, kw_only=True):
    """The entries of model.json after its header. `identify` hashes that file, so the field order is fixed too."""

    kind: str = msgspec.field(name="kind")
    backbones: dict[str, StoredBackbone] = msgspec.field(name="backbones")  # by modality
    method: str = msgspec.field(name="method")
    detector: str = msgspec.field(name="detector")
    run_key: str = msgspec.field(name="run")
    labels: list[str] = msgspec.field(name="labels")
    names: dict[str, str] = msgspec.field(name="names")
    training_samples: list[TrainingSample] = msgspec.field(name=TRAINING_SAMPLES_KEY)


def is_custom_backbone(spec: ModelSpec) -> bool:
    """Whether `spec` is the user's ONNX file, which no hub has and the model directory must therefore contain."""
    return spec.name not in MODELS and not spec.requires_torch


def serialize_model(model: RecognitionModel) -> tuple[Description, Tensors]:
    """Return the model's entries in model.json and its float32 tensors."""
    stored_model = StoredModel(
        kind=RECOGNITION_MODEL_KIND,
        backbones={modality: _serialize_backbone(branch.backbone) for modality, branch in model.branches.items()},
        method=model.method,
        detector=model.detector,
        run_key=model.run_key,
        labels=model.labels,
        names=model.names,
        training_samples=model.training_samples,
    )
    tensors = {}
    for modality, branch in model.branches.items():
        tensors[f"{modality}.mean"] = branch.classifier.mean
        tensors[f"{modality}.projection"] = branch.classifier.projection
        tensors[f"{modality}.weight"] = branch.classifier.weight
        tensors[f"{modality}.centres"] = branch.gallery.centroids
        tensors[f"{modality}.levels"] = _serialize_thresholds(branch.gallery.thresholds)
    return msgspec.to_builtins(stored_model), {name: array.astype(np.float32) for name, array in tensors.items()}


def load_any_model(model_directory: StrPath) -> RecognitionModel | SignModel:
    """Load the output of any training command. Raises `MmidError` if it is missing or damaged."""
    with read_model_directory(model_directory) as (description, tensors):
        if description["kind"] == SIGN_MODEL_KIND:
            return SignModel.from_stored(description, tensors)
        return _deserialize_model(Path(model_directory), msgspec.convert(description, StoredModel), tensors)


def load_recognition_model(model_directory: StrPath) -> RecognitionModel:
    model = load_any_model(model_directory)
    if isinstance(model, SignModel):
        raise MmidError(f"{model_directory} is a sign model, but a face, voice or fused model is required")
    return model


def _serialize_backbone(spec: ModelSpec) -> StoredBackbone:
    return StoredBackbone(
        name=CUSTOM_BACKBONE_NAME if is_custom_backbone(spec) else spec.name,
        weights_sha256=_get_sha256(spec.weights),
        finetuned_sha256=_get_sha256(spec.finetuned_weights),
        preprocessing=spec.preprocessing,
    )


def _serialize_thresholds(thresholds: GalleryThresholds) -> np.ndarray:
    return np.array([thresholds.impostor_median, thresholds.acceptance, thresholds.genuine_median])


def _deserialize_thresholds(tensor: np.ndarray) -> GalleryThresholds:
    impostor_median, acceptance, genuine_median = tensor.tolist()
    return GalleryThresholds(impostor_median=impostor_median, acceptance=acceptance, genuine_median=genuine_median)


def _deserialize_model(model_directory: Path, stored_model: StoredModel, tensors: Tensors) -> RecognitionModel:
    branches = {}
    for modality, stored_backbone in stored_model.backbones.items():
        branches[modality] = ModalityBranch(
            backbone=_resolve_backbone(model_directory, modality, stored_backbone),
            classifier=Classifier(
                mean=tensors[f"{modality}.mean"],
                projection=tensors[f"{modality}.projection"],
                weight=tensors[f"{modality}.weight"],
            ),
            gallery=Gallery(tensors[f"{modality}.centres"], _deserialize_thresholds(tensors[f"{modality}.levels"])),
        )
    if {len(branch.classifier.weight) for branch in branches.values()} != {len(stored_model.labels)}:
        raise ValueError("the number of labels does not match the classifier's weights")
    return RecognitionModel(
        labels=stored_model.labels,
        branches=branches,
        method=stored_model.method,
        detector=stored_model.detector,
        training_samples=stored_model.training_samples,
        names=stored_model.names,
        run_key=stored_model.run_key,
    )


def _resolve_backbone(model_directory: Path, modality: str, stored_backbone: StoredBackbone) -> ModelSpec:
    if stored_backbone.name == CUSTOM_BACKBONE_NAME:
        spec = resolve_onnx_face_model(model_directory / CUSTOM_BACKBONE_FILE)
    else:
        spec = resolve_model(modality, stored_backbone.name)
    if stored_backbone.finetuned_sha256:
        finetuned_path = model_directory / get_finetuned_file_name(modality)
        spec = replace(spec, finetuned_weights=WeightsFile.from_path(finetuned_path))
    checksums = _get_sha256(spec.weights), _get_sha256(spec.finetuned_weights)
    if checksums != (stored_backbone.weights_sha256, stored_backbone.finetuned_sha256):
        raise ValueError(f"the checksum of the {modality} backbone differs from the one used in training")
    return spec


def _get_sha256(weights: WeightsFile | None) -> str | None:
    return weights.sha256 if weights else None
