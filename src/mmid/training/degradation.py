"""How blur and babble noise displace an embedding, measured on degraded copies of a sample of the training items."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mmid.embedding.embedder import Augmentation, Embedder
from mmid.manifest.hashing import compute_digest
from mmid.manifest.item import Item
from mmid.manifest.segment import SegmentFailure
from mmid.training.data_splits import sort_indices_by_hash

SAMPLE_COUNT = 192
NOISE_CLIP_COUNT = 16
# The ranges include their start and exclude their end. They are part of the embedding cache's keys.
DOWNSCALED_PIXELS_RANGE = (28, 64)
BABBLE_SNR_DB_RANGE = (-2, 8)
TALKER_COUNT_RANGE = (3, 8)


@dataclass(frozen=True)
class BlurAugmentation:
    """Downscales a face crop to a random size and upscales it back."""

    seed: int

    @property
    def cache_id(self) -> str:
        return compute_digest("blur", self.seed, DOWNSCALED_PIXELS_RANGE)

    def apply(self, crop: np.ndarray, /) -> np.ndarray:
        import cv2

        size = int(_create_generator(self.seed, crop).integers(*DOWNSCALED_PIXELS_RANGE))
        return cv2.resize(cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA), crop.shape[:2])


@dataclass
class BabbleAugmentation:
    """Adds a mixture of several of `noise_items` to a waveform, at a random signal-to-noise ratio."""

    seed: int
    noise_items: list[Item]
    embedder: Embedder  # reads `noise_items`

    @property
    def cache_id(self) -> str:
        content_keys = [item.content_key for item in self.noise_items]
        return compute_digest("babble", self.seed, BABBLE_SNR_DB_RANGE, TALKER_COUNT_RANGE, content_keys)

    @cached_property
    def _noise_waveforms(self) -> list[np.ndarray]:
        """Decoded on first use, so that a rerun from the cache decodes nothing."""
        return [waveform / waveform.std() for waveform in map(self.embedder.create_input_reader(), self.noise_items)]

    def apply(self, waveform: np.ndarray, /) -> np.ndarray:
        generator = _create_generator(self.seed, waveform)
        talker_count = generator.integers(*TALKER_COUNT_RANGE)
        talkers = []
        for noise_index in generator.integers(len(self.noise_items), size=talker_count):
            noise = self._noise_waveforms[noise_index]
            talkers.append(np.resize(np.roll(noise, generator.integers(len(noise))), len(waveform)))
        babble = np.sum(talkers, axis=0)
        snr_db = generator.uniform(*BABBLE_SNR_DB_RANGE)
        gain = waveform.std() / max(babble.std(), 1e-6) / 10 ** (snr_db / 20)
        return np.asarray(waveform + gain * babble, np.float32)


def compute_degradation_shifts(
    embedder: Embedder, items: Sequence[Item], embeddings: np.ndarray, seed: int
) -> tuple[np.ndarray, list[SegmentFailure]]:
    """Embed degraded copies of up to `SAMPLE_COUNT` items, and subtract their clean embeddings.

    The sample is drawn by content hash, so adding data changes little of it and most embeddings stay cached.

    Args:
        embedder: The embedder that produced `embeddings`.
        items: Training items of the embedder's modality.
        embeddings: Their clean embeddings, shape (len(items), dimension).
        seed: Seeds the sample and the degradations.

    Returns:
        The shifts, shape (sample_count, dimension), and the failures.
    """
    sampled_indices = sort_indices_by_hash(items, seed)[:SAMPLE_COUNT]
    sampled_items = [items[index] for index in sampled_indices]
    augmentation: Augmentation
    if embedder.model.task == "face":
        augmentation = BlurAugmentation(seed)
    else:
        augmentation = BabbleAugmentation(seed, sampled_items[:NOISE_CLIP_COUNT], embedder)
    degraded = replace(embedder, augmentation=augmentation).embed_items(sampled_items)
    clean_embeddings = {items[index].row_index: embeddings[index] for index in sampled_indices}
    shifts = [
        embedding - clean_embeddings[item.row_index]
        for item, embedding in zip(degraded.items, degraded.embeddings, strict=True)
    ]
    return np.array(shifts), degraded.failures


def _create_generator(seed: int, array: np.ndarray) -> np.random.Generator:
    """Seed by content, so that an input's degradation does not depend on the order or the worker."""
    return np.random.default_rng([seed, zlib.crc32(array.tobytes())])
