"""A trained sign model and its entries in model.json. Importing this module does not import torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from mmid.choices import Crop, SplitBy
from mmid.evaluation.leakage import TrainingSample
from mmid.storage.model_directory import TRAINING_SAMPLES_KEY

if TYPE_CHECKING:
    import numpy as np

    from mmid.signs.datasets import SignSample
    from mmid.signs.network import SignNetwork

SIGN_MODEL_KIND = "sign"


class PreprocessingConfig(msgspec.Struct, frozen=True):
    """How an image becomes a network input, as stored under `preprocessing` in model.json."""

    crop: Crop = msgspec.field(name="crop")
    input_pixels: int = msgspec.field(name="pixels")
    channel_count: int = msgspec.field(name="channels")


@dataclass(frozen=True)
class SignModel:
    """A sign classifier with the record of its training data.

    Attributes:
        labels: The sign of each class index.
        encoder: `Recipe.encoder`.
        signer_splits: The split of each signer in the training input, including the test signers.
        training_samples: The train and validation images.
        tensors: The state dict of a `SignNetwork`.
    """

    labels: list[str]
    encoder: str
    preprocessing: PreprocessingConfig
    signer_splits: dict[str, str]
    training_samples: list[TrainingSample]
    tensors: dict[str, np.ndarray]

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], tensors: dict[str, np.ndarray]) -> SignModel:
        """Create the model from the contents of model.json and weights.safetensors."""
        return cls(
            labels=description["labels"],
            encoder=description["encoder"],
            preprocessing=msgspec.convert(description["preprocessing"], PreprocessingConfig),
            signer_splits=description["signers"],
            training_samples=msgspec.convert(description[TRAINING_SAMPLES_KEY], list[TrainingSample]),
            tensors=tensors,
        )

    def to_stored_dict(self) -> dict[str, Any]:
        """Return the model's entries in model.json, in their stored order."""
        return {
            "kind": SIGN_MODEL_KIND,
            "encoder": self.encoder,
            "preprocessing": msgspec.to_builtins(self.preprocessing),
            "signers": self.signer_splits,
            "labels": self.labels,
            TRAINING_SAMPLES_KEY: msgspec.to_builtins(self.training_samples),
        }

    def build_network(self, device: str) -> SignNetwork:
        """Build the network with its trained weights on `device`."""
        import torch

        from mmid.models.torch_weights import load_state_dict
        from mmid.signs.network import SignNetwork

        preprocessing = self.preprocessing
        network = SignNetwork(self.encoder, preprocessing.channel_count, preprocessing.input_pixels, len(self.labels))
        state_dict = {name: torch.tensor(array) for name, array in self.tensors.items()}
        load_state_dict(network, state_dict, "the sign model")
        return network.to(device)


def create_training_sample(sample: SignSample, split: str) -> TrainingSample:
    """Record an image for leakage checks. It needs no group hashes, because signers are checked by name."""
    return TrainingSample(
        split=split,
        split_by=SplitBy.ITEM.value,
        person=sample.signer,
        group_hashes={},
        locations=TrainingSample.from_item(sample.item, split).locations,
    )
