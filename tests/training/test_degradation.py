from types import SimpleNamespace

import numpy as np

from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.training.degradation import BabbleAugmentation, BlurAugmentation

NOISE_ITEMS = [Item.from_segment(Segment("/a.wav"), "aa")]


def test_cache_ids_are_stable():
    """The expected digests were computed by release 086e81b."""
    assert BlurAugmentation(3).cache_id == "11e2fd9239d837d21b3d01c6b3bb069d"
    assert BabbleAugmentation(3, NOISE_ITEMS, embedder=None).cache_id == "7fd1c5a8e6378b5fb3e02884d7ff6866"


def test_blur_is_deterministic_and_removes_high_frequencies():
    crop = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype=np.uint8)
    blurred = BlurAugmentation(0).apply(crop)
    assert blurred.shape == crop.shape
    assert blurred.std() < crop.std() / 2
    assert np.array_equal(BlurAugmentation(0).apply(crop), blurred)


def test_babble_is_deterministic_and_within_the_snr_range():
    generator = np.random.default_rng(0)
    noise = generator.normal(size=3000).astype(np.float32)
    augmentation = BabbleAugmentation(0, NOISE_ITEMS, SimpleNamespace(create_input_reader=lambda: lambda item: noise))
    for waveform in generator.normal(size=(20, 8000)).astype(np.float32):
        noisy = augmentation.apply(waveform)
        assert -2 <= 20 * np.log10(waveform.std() / (noisy - waveform).std()) <= 8
        assert np.array_equal(augmentation.apply(waveform), noisy)
