"""Random augmentation of image and spectrogram batches.

Images are float tensors in [0, 1] of shape (batch, channels, size, size), and keep that shape. The image functions use
static shapes and never synchronize with the device, so a CUDA graph can capture them.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

# A background is plain if 80 % of the border pixels are within this distance of the border's median color.
PLAIN_BACKGROUND_TOLERANCE = 0.06
SPECTROGRAM_MASK_FRACTION = 0.1  # of the frequency bins, and of the frames


def zoom_images(images: Tensor, view_scale: float) -> Tensor:
    """Resample the central view whose side is `view_scale` times the image's."""
    zeros = images.new_zeros(len(images))
    scale = zeros + view_scale
    return _resample(images, _build_affine_grid(scale, scale, zeros, zeros, zeros, zeros, images.shape[-1]))


def apply_ferreira_augmentation(images: Tensor) -> Tensor:
    """Scale, rotate, shear, translate and stretch contrast, each with probability 0.5 (Ferreira et al., 2020)."""
    scale = 1 / (1 + _sample_uniform(images, 0.15, probability=0.5))
    angle = _sample_uniform(images, math.radians(12), probability=0.5)
    shear = _sample_uniform(images, math.radians(5), probability=0.5)
    is_translated = torch.rand_like(scale) < 0.5
    shift_x = _sample_uniform(images, 0.2) * is_translated  # 10 % of the side, since grid coordinates span 2
    shift_y = _sample_uniform(images, 0.2) * is_translated
    images = _resample(images, _build_affine_grid(scale, scale, angle, shear, shift_x, shift_y, images.shape[-1]))

    sorted_pixels = images[:, :, ::2, ::2].flatten(1).sort(1).values
    last_index = sorted_pixels.shape[1] - 1
    black_level = _expand_per_image(sorted_pixels[:, round(0.02 * last_index)])
    white_level = _expand_per_image(sorted_pixels[:, round(0.98 * last_index)])
    stretched = ((images - black_level) / (white_level - black_level).clamp(min=0.05)).clamp(0, 1)
    return torch.where(_expand_per_image(torch.rand_like(scale) < 0.5), stretched, images)


def warp_images(images: Tensor, strength: float = 1.0) -> Tensor:
    """Apply a random affine transform and an elastic deformation, with all ranges multiplied by `strength`."""
    scale = _sample_uniform(images, 0.25 * strength).exp()
    aspect = _sample_uniform(images, 0.12 * strength).exp()
    angle = _sample_uniform(images, math.radians(20) * strength)
    shear = _sample_uniform(images, 0.12 * strength)
    shift_x = _sample_uniform(images, 0.2 * strength)
    shift_y = _sample_uniform(images, 0.2 * strength)
    size = images.shape[-1]
    displacements = torch.randn(len(images), 2, 5, 5, device=images.device) * 0.04 * strength
    displacements = functional.interpolate(displacements, size, mode="bilinear", align_corners=True)
    grid = _build_affine_grid(scale * aspect, scale / aspect, angle, shear, shift_x, shift_y, size)
    return _resample(images, grid + displacements.permute(0, 2, 3, 1))


def adjust_lighting(images: Tensor) -> Tensor:
    """Jitter gamma, contrast and brightness."""
    log_gamma = _expand_per_image(_sample_uniform(images, 0.5))
    contrast = _expand_per_image(_sample_uniform(images, 0.4))
    brightness = _expand_per_image(_sample_uniform(images, 0.15))
    images = (images.clamp(min=1e-3).log() * log_gamma.exp()).exp()
    return (images + (images - images.mean((1, 2, 3), keepdim=True)) * contrast + brightness).clamp(0, 1)


def apply_random_flip(images: Tensor) -> Tensor:
    """Flip each image horizontally with probability 0.5."""
    return torch.where(_expand_per_image(_sample_uniform(images, 1) < 0), images.flip(3), images)


def estimate_foreground_masks(images: Tensor) -> tuple[Tensor, Tensor]:
    """Segment each image that has a plain background by color distance from its border.

    Returns:
        Soft masks of shape (batch, 1, size, size), all ones where the background is not plain, and a boolean tensor of
        shape (batch,) that marks the plain backgrounds.
    """
    half_height = images.shape[2] // 2  # the lower border is skipped, because an arm enters there
    strips = images[:, :, 2:5], images[:, :, :half_height, 2:5], images[:, :, :half_height, -5:-2]
    border = torch.cat([strip.flatten(2) for strip in strips], 2)
    background_color = border.median(2, keepdim=True).values
    is_plain = (border - background_color).abs().amax(1).quantile(0.8, 1) < PLAIN_BACKGROUND_TOLERANCE
    distance = functional.avg_pool2d((images - background_color[..., None]).abs().amax(1, keepdim=True), 3, 1, 1)
    threshold = 0.35 * _expand_per_image(distance.flatten(1).quantile(0.95, 1))
    masks = ((distance - threshold) / 0.04 + 0.5).clamp(0, 1)
    return torch.where(_expand_per_image(is_plain), masks, 1), is_plain


def replace_backgrounds(images: Tensor, masks: Tensor, cluttered_images: Tensor, probability: float) -> Tensor:
    """Composite each foreground over a texture, with the given probability.

    Args:
        images: The batch to augment.
        masks: Foreground opacity, shape (batch, 1, size, size).
        cluttered_images: One texture source per image. An upper corner, which shows no hand, is tiled.
        probability: The probability that an image's background is replaced.
    """
    size = images.shape[-1]
    patch_height, patch_width = round(0.7 * size), round(0.28 * size)
    scale = 1 + _sample_uniform(cluttered_images, 0.3)
    angle = _sample_uniform(cluttered_images, math.pi)
    shift_x = _sample_uniform(cluttered_images, 1)
    shift_y = _sample_uniform(cluttered_images, 1)
    scale_x, scale_y = scale * size / patch_width, scale * size / patch_height
    grid = _build_affine_grid(scale_x, scale_y, angle, 0 * angle, shift_x, shift_y, size)
    patches = apply_random_flip(cluttered_images)[:, :, :patch_height, :patch_width]
    textures = _resample(patches, grid, padding_mode="reflection")
    is_replaced = _expand_per_image(torch.rand_like(scale) < probability)
    return torch.lerp(textures, images, torch.where(is_replaced, masks, 1))


def augment_faces(images: Tensor) -> Tensor:
    """Flip, warp and relight aligned face crops."""
    return adjust_lighting(warp_images(apply_random_flip(images), strength=0.3))


def augment_spectrograms(spectrograms: Tensor, frame_count: int) -> Tensor:
    """Crop the batch at a random time offset, then zero one frequency band and one time band of each spectrogram.

    Args:
        spectrograms: Shape (batch, bin_count, at least frame_count).
        frame_count: The length of the crop.

    Returns:
        Shape (batch, bin_count, frame_count).
    """
    offset = int(torch.randint(spectrograms.shape[2] - frame_count + 1, ()))
    spectrograms = spectrograms[:, :, offset : offset + frame_count]
    frequency_mask = _sample_band_mask(spectrograms, spectrograms.shape[1])
    time_mask = _sample_band_mask(spectrograms, frame_count)
    return spectrograms * frequency_mask[:, :, None] * time_mask[:, None]


def _sample_band_mask(batch: Tensor, length: int) -> Tensor:
    """Return a boolean mask of shape (batch, length) that is False in one random band per sample."""
    positions = torch.linspace(-1, 1, length, device=batch.device)
    return (positions - _sample_uniform(batch, 1)[:, None]).abs() > SPECTROGRAM_MASK_FRACTION


def _sample_uniform(batch: Tensor, bound: float, probability: float = 1.0) -> Tensor:
    """Draw one value per sample: uniform in [-bound, bound] with `probability`, otherwise zero."""
    values, gates = torch.rand(2, len(batch), device=batch.device)
    return torch.where(gates < probability, (2 * values - 1) * bound, 0)


def _build_affine_grid(
    scale_x: Tensor, scale_y: Tensor, angle: Tensor, shear: Tensor, shift_x: Tensor, shift_y: Tensor, size: int
) -> Tensor:
    """Build a sampling grid of shape (batch, size, size, 2), in which the image spans [-1, 1].

    Each tensor has shape (batch,). `angle` and `shear` are in radians.
    """
    coordinates = (torch.arange(size, device=shift_x.device) * 2 + 1) / size - 1
    x_axis = torch.stack([scale_x * angle.cos(), scale_y * angle.sin()], 1)[:, None, None]
    y_axis = torch.stack([-scale_x * (angle + shear).sin(), scale_y * angle.cos()], 1)[:, None, None]
    center = torch.stack([shift_x, shift_y], 1)[:, None, None]
    return x_axis * coordinates[:, None] + y_axis * coordinates[:, None, None] + center


def _resample(images: Tensor, grid: Tensor, padding_mode: str = "border") -> Tensor:
    return functional.grid_sample(images, grid, padding_mode=padding_mode, align_corners=False)


def _expand_per_image(values: Tensor) -> Tensor:
    """Reshape (batch,) to broadcast over images."""
    return values.view(-1, 1, 1, 1)
