import pytest
import torch

from mmid.training import augmentation


@pytest.fixture
def images():
    torch.manual_seed(0)
    return torch.rand(8, 3, 32, 32)


@pytest.mark.parametrize(
    "augment",
    [
        augmentation.apply_ferreira_augmentation,
        augmentation.warp_images,
        augmentation.adjust_lighting,
        augmentation.apply_random_flip,
        augmentation.augment_faces,
    ],
)
def test_augmentation_is_seeded_and_keeps_shape_and_range(images, augment):
    torch.manual_seed(1)
    augmented = augment(images)
    torch.manual_seed(1)
    assert torch.equal(augment(images), augmented)
    assert augmented.shape == images.shape
    assert not torch.equal(augmented, images)
    assert 0 <= augmented.min() <= augmented.max() <= 1


def test_unit_zoom_and_zero_strength_warp_are_the_identity(images):
    assert torch.allclose(augmentation.zoom_images(images, 1.0), images, atol=1e-5)
    assert torch.allclose(augmentation.warp_images(images, strength=0), images, atol=1e-5)


def test_only_a_plain_background_is_replaced(images):
    images[0] = 0.1
    images[0, :, 12:, 12:20] = 0.9
    masks, is_plain = augmentation.estimate_foreground_masks(images)
    assert is_plain.tolist() == [True] + [False] * 7
    replaced = augmentation.replace_backgrounds(images, masks, torch.full_like(images, 0.5), probability=1)
    assert replaced[0, 0, [4, 20], 16].tolist() == pytest.approx([0.5, 0.9])
    assert torch.equal(replaced[1:], images[1:])


def test_spectrogram_augmentation_crops_and_masks_at_most_a_tenth_of_each_axis():
    torch.manual_seed(0)
    augmented = augmentation.augment_spectrograms(torch.ones(8, 80, 300), frame_count=250)
    assert augmented.shape == (8, 80, 250)
    for axis, limit in ((2, 8), (1, 25)):
        masked_counts = (augmented.sum(axis) == 0).sum(1)
        assert 0 < masked_counts.min() <= masked_counts.max() <= limit
