"""The settings of a fine-tuning run: the user's options over the backbone's defaults. Imports no numeric library."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmid.choices import NO_WEIGHTS
from mmid.errors import UsageError
from mmid.manifest.hashing import compute_digest, compute_sha256
from mmid.manifest.item import Item
from mmid.models.spec import ModelSpec
from mmid.models.training_config import TrainingConfig

FROZEN = "none"  # the value of --unfreeze that trains no backbone parameter


@dataclass(frozen=True)
class FinetuningConfig:
    """How to derive a backbone's weights.

    Attributes:
        unfreeze: "none", "bn", "all", or the number of final blocks.
        initial_weights: A file path, `NO_WEIGHTS` for random initialization, or None for the published weights.
    """

    unfreeze: str
    initial_weights: str | None
    augment: bool
    training: TrainingConfig
    seed: int

    @property
    def initial_weights_path(self) -> Path | None:
        return None if self.initial_weights in (None, NO_WEIGHTS) else Path(str(self.initial_weights))

    def compute_cache_id(self) -> str:
        """Hash the settings. A weights file counts by its content, not by its path."""
        weights_path = self.initial_weights_path
        return compute_digest(
            {
                "unfreeze": self.unfreeze,
                "weights": compute_sha256(weights_path) if weights_path else self.initial_weights,
                "augment": self.augment,
                "schedule": self.training.to_stored_dict(),
                "seed": self.seed,
            }
        )


def resolve_finetuning_config(
    spec: ModelSpec,
    *,
    unfreeze: str | int | None = None,
    weights: str | None = None,
    augment: bool = False,
    epochs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> FinetuningConfig | None:
    """Apply the options to the defaults of `spec`.

    Args:
        spec: The backbone.
        unfreeze: The value of --unfreeze.
        weights: The value of --weights.
        augment: The value of --augment.
        epochs: The value of --epochs. With a frozen backbone it belongs to the classifier and is ignored here.
        overrides: The other `TrainingConfig` fields that the user set.
        seed: The value of --seed.

    Returns:
        None if the backbone is used as published, in which case the model directory needs only its checksum.

    Raises:
        UsageError: The options contradict each other or do not apply to `spec`.
    """
    overrides = dict(overrides or {})
    has_published_weights = not spec.requires_torch or bool(spec.weights or spec.package)
    initial_weights = weights or (None if has_published_weights else NO_WEIGHTS)
    if unfreeze is None:
        selection = "all" if initial_weights == NO_WEIGHTS else spec.default_unfreeze
    else:
        selection = _parse_unfreeze(unfreeze)
    is_frozen = selection == FROZEN

    if is_frozen and (overrides or augment):
        raise UsageError(
            f"{spec.name} is frozen, so only --epochs applies, to its classifier; the other options require --unfreeze"
        )
    if not spec.backbone and (not is_frozen or initial_weights):
        raise UsageError(f"{spec.name} has no trainable parameters, so it accepts neither --unfreeze nor --weights")
    if initial_weights == NO_WEIGHTS and not spec.requires_torch:
        raise UsageError(f"{spec.name} does not support random initialisation with --weights {NO_WEIGHTS}")
    if is_frozen and not initial_weights and not spec.requires_torch:
        return None
    if not is_frozen and epochs is not None:
        if epochs < 1:
            raise UsageError(f"--epochs must be at least 1 for fine-tuning, not {epochs}")
        overrides["epochs"] = epochs
    return FinetuningConfig(selection, initial_weights, augment, replace(spec.training_config, **overrides), seed)


def compute_run_key(
    spec: ModelSpec, detector_name: str, device: str, config: FinetuningConfig, samples: Iterable[tuple[Item, str]]
) -> str:
    """Hash everything that determines the fine-tuned weights. `samples` has each item with its split, in order."""
    sample_keys = [(item.content_key, item.person, split) for item, split in samples]
    return compute_digest(spec.cache_id, detector_name, device, config.compute_cache_id(), sample_keys)


def _parse_unfreeze(value: str | int) -> str:
    selection = str(value).lower()
    if selection not in (FROZEN, "bn", "all") and not selection.isdecimal():
        raise UsageError(f"--unfreeze must be none, bn, all or a number of final blocks, not {selection!r}")
    return FROZEN if selection == "0" else selection
