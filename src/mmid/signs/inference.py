"""Inference with a trained sign model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmid.manifest.item import Item
from mmid.manifest.segment import SegmentFailure
from mmid.runtime.config import RuntimeConfig
from mmid.runtime.devices import resolve_device
from mmid.signs.model import SignModel
from mmid.signs.preprocessing import preprocess_items
from mmid.training.trainer import open_torch_session


@dataclass(frozen=True)
class SignPredictions:
    """A sign model's output for the usable items, in input order, and the failures of the other items."""

    items: list[Item]
    logits: np.ndarray  # shape (len(items), sign_count)
    latents: np.ndarray  # shape (len(items), latent_dimension), or (0, 0) if there are no items
    failures: list[SegmentFailure]


def predict_signs(model: SignModel, items: Sequence[Item], runtime: RuntimeConfig) -> SignPredictions:
    """Preprocess the images as in training, and classify them."""
    inputs = preprocess_items(items, model.preprocessing, runtime.jobs)
    logits, latents = np.empty((0, len(model.labels)), np.float32), np.empty((0, 0), np.float32)
    if inputs.items:
        with open_torch_session(runtime.jobs, seed=0):
            logits, latents = model.build_network(resolve_device(runtime.device)).predict(inputs.images)
    return SignPredictions(inputs.items, logits, latents, inputs.failures)
