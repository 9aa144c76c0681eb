"""Records that describe a model and its weights without importing its network."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mmid.choices import Optimizer
from mmid.manifest.hashing import compute_sha256
from mmid.models.training_config import TrainingConfig

if TYPE_CHECKING:
    from mmid.models.backbone import Backbone

TORCH_EMBEDDER = "mmid.models.torch_embedder:TorchEmbedder"
DEFAULT_TRAINING_CONFIG = TrainingConfig(
    epochs=15,
    batch_size=32,
    optimizer=Optimizer.ADAMW,
    learning_rate=1e-4,
    weight_decay=0.01,
    early_stopping_patience=5,
)


@dataclass(frozen=True)
class Hub:
    """A host of published weights."""

    endpoint_variable: str  # the environment variable that selects a mirror
    default_endpoint: str
    path_template: str

    @property
    def endpoint(self) -> str:
        return (os.environ.get(self.endpoint_variable) or self.default_endpoint).rstrip("/")


HUGGING_FACE = Hub("HF_ENDPOINT", "https://huggingface.co", "{repository}/resolve/{revision}/{filename}")
MODELSCOPE = Hub("MODELSCOPE_ENDPOINT", "https://modelscope.cn", "models/{repository}/resolve/{revision}/{filename}")
TORCHVISION = Hub("TORCHVISION_ENDPOINT", "https://download.pytorch.org", "models/{filename}")


@dataclass(frozen=True)
class WeightsFile:
    """A weights file, either on a hub or, if `hub` is None, in `local_directory`."""

    filename: str
    sha256: str  # a prefix, or empty, if the publisher gives no complete checksum
    hub: Hub | None = None
    repository: str = ""
    revision: str = ""
    local_directory: str = ""

    @classmethod
    def from_path(cls, path: Path) -> WeightsFile:
        return cls(path.name, compute_sha256(path), local_directory=str(path.parent.resolve()))

    @property
    def local_path(self) -> Path:
        assert self.hub is None, "a hub's file is located by get_weights_path"
        return Path(self.local_directory, self.filename)

    @property
    def url(self) -> str:
        assert self.hub is not None
        path = self.hub.path_template.format(repository=self.repository, revision=self.revision, filename=self.filename)
        return f"{self.hub.endpoint}/{path}"

    def matches_checksum(self, path: Path) -> bool:
        return compute_sha256(path).startswith(self.sha256)


@dataclass(frozen=True)
class ModelSpec:
    """Everything that mmid knows about a model before loading it.

    Attributes:
        name: The value of the task's command-line flag.
        task: "detect", "face", "voice" or "vad".
        network: "module:Class" of the inference network, constructed from this spec and a device name.
            `TORCH_EMBEDDER` runs `backbone` in torch.
        cache_prefix: A constant that starts `cache_id`. Change it only when the model's output changes.
        preprocessing: Description of the input. It is part of `cache_id` and of model.json, so rewording it
            invalidates the cached results.
        package: The installed distribution that provides the weights, if `weights` does not.
        backbone: "module:Class" of a `Backbone`, if the model can be fine-tuned.
        default_unfreeze: The default of --unfreeze.
        training_config: The default fine-tuning hyperparameters.
        finetuned_weights: The backbone's complete state dict after fine-tuning.
    """

    name: str
    task: str
    network: str
    cache_prefix: str
    license: str
    preprocessing: str
    weights: WeightsFile | None = None
    package: str = ""
    backbone: str = ""
    default_unfreeze: str = "none"
    training_config: TrainingConfig = DEFAULT_TRAINING_CONFIG
    finetuned_weights: WeightsFile | None = None

    @property
    def is_handcrafted(self) -> bool:
        """Whether the model computes fixed features and has no learned weights."""
        return not (self.weights or self.package or self.backbone)

    @property
    def requires_torch(self) -> bool:
        """Whether the model runs only as a torch backbone, even before fine-tuning."""
        return self.network == TORCH_EMBEDDER

    @property
    def cache_id(self) -> str:
        """A string that changes whenever the model's output does. Cache keys and state databases store it."""
        parts = [self.cache_prefix, self.weights.sha256 if self.weights else "", self.preprocessing]
        if self.requires_torch:  # these models share one prefix
            parts.append(self.name)
        if self.finetuned_weights:
            parts.append(self.finetuned_weights.sha256)
        return "|".join(parts)

    def load(self, device: str) -> Any:
        """Construct the inference network: a `FaceDetector`, an `EmbeddingNetwork` or a `VoiceActivityDetector`."""
        return resolve_name(TORCH_EMBEDDER if self.finetuned_weights else self.network)(self, device)

    def build_backbone(self, *, pretrained: bool) -> Backbone:
        """Construct the torch module for fine-tuning, with the published weights if `pretrained`."""
        backbone: Backbone = resolve_name(self.backbone)(self, pretrained)
        return backbone
