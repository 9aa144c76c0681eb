"""The registered models, and the resolution of a model's name to its spec."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mmid.choices import Optimizer
from mmid.errors import MmidError, UsageError
from mmid.models.spec import (
    DEFAULT_TRAINING_CONFIG,
    HUGGING_FACE,
    MODELSCOPE,
    TORCH_EMBEDDER,
    TORCHVISION,
    ModelSpec,
    WeightsFile,
)
from mmid.models.training_config import TrainingConfig


@dataclass(frozen=True)
class ModelTask:
    """How the user selects the model for one task."""

    flag: str
    environment_variable: str
    default_model: str
    offline_model: str  # needs no download


TASKS = {
    "detect": ModelTask("--detector", "MMID_DETECTOR", "yunet", "haar"),
    "face": ModelTask("--face-model", "MMID_FACE_MODEL", "sface", "hog"),
    "voice": ModelTask("--voice-model", "MMID_VOICE_MODEL", "campplus", "mfcc"),
    "vad": ModelTask("--vad-model", "MMID_VAD_MODEL", "silero", "silero"),
}

TIMM_PREFIX = "timm:"
_TORCH_CACHE_PREFIX = "tunable:TorchEmbedder"

# Sandu (2020) gives the learning rates, but not their decay for faces.
_SANDU_FACE_TRAINING = TrainingConfig(
    epochs=15,
    batch_size=32,
    optimizer=Optimizer.SGD,
    learning_rate=0.02,
    learning_rate_decay=0.1,
    early_stopping_patience=5,
)

_YUNET_WEIGHTS = WeightsFile(
    "face_detection_yunet_2023mar.onnx",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    hub=HUGGING_FACE,
    repository="opencv/face_detection_yunet",
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
)
_SFACE_WEIGHTS = WeightsFile(
    "face_recognition_sface_2021dec.onnx",
    sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    hub=HUGGING_FACE,
    repository="opencv/face_recognition_sface",
    revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
)

_SPECS = [
    ModelSpec(
        name="yunet",
        task="detect",
        network="mmid.models.face_detection.yunet:YuNet",
        cache_prefix="yunet:YuNet",
        license="MIT",
        preprocessing="BGR 0-255, sides padded to a multiple of 32",
        weights=_YUNET_WEIGHTS,
    ),
    ModelSpec(
        name="haar",
        task="detect",
        network="mmid.models.face_detection.haar:HaarCascade",
        cache_prefix="haar:Haar",
        license="Intel Open Source",
        preprocessing="grey",
        package="OpenCV",
    ),
    ModelSpec(
        name="haar+yunet",
        task="detect",
        network="mmid.models.face_detection.haar_yunet:HaarYuNetEnsemble",
        cache_prefix="haar:HaarAndYuNet",
        license="both",
        preprocessing="BGR 0-255, sides padded to a multiple of 32",
        weights=_YUNET_WEIGHTS,
    ),
    ModelSpec(
        name="sface",
        task="face",
        network="mmid.models.face_embedding.sface:SFace",
        cache_prefix="arcface:SFace",
        license="Apache-2.0",
        preprocessing="five-point aligned 112x112, RGB 0-255",
        weights=_SFACE_WEIGHTS,
        backbone="mmid.models.face_embedding.onnx_backbone:OnnxFaceBackbone",
    ),
    ModelSpec(
        name="hog",
        task="face",
        network="mmid.models.face_embedding.hog:HogDescriptor",
        cache_prefix="hog:Hog",
        license="no weights",
        preprocessing="five-point aligned 64x64, grey",
    ),
    ModelSpec(
        name="facenet",
        task="face",
        network=TORCH_EMBEDDER,
        cache_prefix=_TORCH_CACHE_PREFIX,
        license="MIT; trained on VGGFace2",
        preprocessing="aligned 160x160 with a margin, RGB (x - 127.5) / 128",
        # This mirror publishes no checksum, and no commit of it is known.
        weights=WeightsFile(
            "facenet_20180402_114759_vggface2.pth", "", HUGGING_FACE, repository="py-feat/facenet", revision="main"
        ),
        backbone="mmid.models.face_embedding.facenet:FaceNet",
        training_config=_SANDU_FACE_TRAINING,
    ),
    ModelSpec(
        name="vgg16",
        task="face",
        network=TORCH_EMBEDDER,
        cache_prefix=_TORCH_CACHE_PREFIX,
        license="BSD-3-Clause; trained on ImageNet",
        preprocessing="aligned 100x100 with a margin, ImageNet's mean and deviation",
        package="timm",
        backbone="mmid.models.face_embedding.vgg16:Vgg16",
        default_unfreeze="1",
        training_config=replace(_SANDU_FACE_TRAINING, batch_size=64),
    ),
    ModelSpec(
        name="googlenet",
        task="face",
        network=TORCH_EMBEDDER,
        cache_prefix=_TORCH_CACHE_PREFIX,
        license="BSD-3-Clause; trained on ImageNet",
        preprocessing="aligned 256x256 with a margin, RGB (x - 127.5) / 127.5",
        weights=WeightsFile("googlenet-1378be20.pth", sha256="1378be20", hub=TORCHVISION),
        backbone="mmid.models.face_embedding.googlenet:GoogLeNet",
        default_unfreeze="2",
        training_config=replace(_SANDU_FACE_TRAINING, epochs=25, batch_size=4, learning_rate=0.002),
    ),
    ModelSpec(
        name="campplus",
        task="voice",
        network="mmid.models.speaker_embedding.campplus_embedder:CamPlusPlusEmbedder",
        cache_prefix="campplus:CamPlusPlus",
        license="Apache-2.0",
        preprocessing="16 kHz mono, 80 Kaldi filterbanks less their mean",
        weights=WeightsFile(
            "campplus_cn_en_common.pt",
            sha256="92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
            hub=MODELSCOPE,
            repository="iic/speech_campplus_sv_zh_en_16k-common_advanced",
            revision="v1.0.0",
        ),
        backbone="mmid.models.speaker_embedding.campplus:CamPlusPlusBackbone",
    ),
    ModelSpec(
        name="vggvox",
        task="voice",
        network=TORCH_EMBEDDER,
        cache_prefix=_TORCH_CACHE_PREFIX,
        license="no published weights",
        preprocessing="16 kHz mono, 257-bin spectrogram normalised in each frame",
        backbone="mmid.models.speaker_embedding.vggvox:VggVox",
        default_unfreeze="bn",
        training_config=TrainingConfig(
            epochs=10,
            batch_size=32,
            optimizer=Optimizer.SGD,
            learning_rate=0.01,
            learning_rate_decay=0.005,
            early_stopping_patience=5,
        ),
    ),
    ModelSpec(
        name="mfcc",
        task="voice",
        network="mmid.models.speaker_embedding.mfcc:MfccStatistics",
        cache_prefix="mfcc:Mfcc",
        license="no weights",
        preprocessing="16 kHz mono, 24 cepstra",
    ),
    ModelSpec(
        name="silero",
        task="vad",
        network="mmid.models.vad.silero:SileroVad",
        cache_prefix="silero:Silero",
        license="MIT",
        preprocessing="16 kHz mono, 32 ms frames",
        package="silero-vad",
    ),
    ModelSpec(
        name="energy",
        task="vad",
        network="mmid.models.vad.energy:EnergyVad",
        cache_prefix="energy:Energy",
        license="no weights",
        preprocessing="16 kHz mono, 32 ms frames",
    ),
]
MODELS = {spec.name: spec for spec in _SPECS}

# Templates for the face models that the user names: `timm:NAME`, and the path of an ONNX file.
_TIMM_TEMPLATE = ModelSpec(
    name=TIMM_PREFIX,
    task="face",
    network=TORCH_EMBEDDER,
    cache_prefix=_TORCH_CACHE_PREFIX,
    license="its publisher's",
    preprocessing="aligned 160x160 with a margin, scaled as timm says",
    package="timm",
    backbone="mmid.models.face_embedding.timm_backbone:TimmBackbone",
    default_unfreeze="2",
    training_config=replace(DEFAULT_TRAINING_CONFIG, learning_rate=1e-3),
)
_ARCFACE_TEMPLATE = ModelSpec(
    name="arcface",
    task="face",
    network="mmid.models.face_embedding.arcface:ArcFace",
    cache_prefix="arcface:ArcFace",
    license="its publisher's",
    preprocessing="five-point aligned 112x112, RGB (x - 127.5) / 127.5",
    backbone="mmid.models.face_embedding.onnx_backbone:OnnxFaceBackbone",
)


def list_model_names(task: str) -> list[str]:
    """Return the names of the task's registered models, in registration order."""
    return [spec.name for spec in MODELS.values() if spec.task == task]


def resolve_model(task: str, name: str | os.PathLike[str] | None, fallback: str = "") -> ModelSpec:
    """Return the spec for the first that is set of `name`, the task's environment variable, `fallback` and the default.

    Raises:
        UsageError: No model of this task has that name.
    """
    model_task = TASKS[task]
    model_name = os.fspath(
        name or os.environ.get(model_task.environment_variable) or fallback or model_task.default_model
    )
    if model_name in MODELS and MODELS[model_name].task == task:
        return MODELS[model_name]
    choices = ", ".join(list_model_names(task))
    if task == "face":
        if model_name.startswith(TIMM_PREFIX):
            return replace(_TIMM_TEMPLATE, name=model_name)
        if model_name.lower().endswith(".onnx"):
            return resolve_onnx_face_model(Path(model_name))
        choices += ", timm:NAME, or the path of an ONNX file"
    raise UsageError(f"{model_task.flag} must be one of {choices}, not {model_name!r}")


def resolve_onnx_face_model(path: Path) -> ModelSpec:
    """Return the spec of a face network in an ONNX file, at `path` or else under MMID_MODELS."""
    located_path = path if path.exists() else Path(os.environ.get("MMID_MODELS", ""), path)
    if not located_path.is_file():
        raise MmidError(f"{path}: no such face model, in the working directory or in MMID_MODELS")
    weights = WeightsFile.from_path(located_path)
    # SFace takes unscaled pixels, whatever the name of its file.
    template = MODELS["sface"] if weights.sha256 == _SFACE_WEIGHTS.sha256 else _ARCFACE_TEMPLATE
    return replace(template, name=located_path.name, weights=weights)
