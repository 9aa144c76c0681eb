"""Five-point face alignment and anti-aliased image warping."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mmid.media.image import ImageArray
from mmid.models.face_embedding.crop import CROP_PIXELS, MARGIN_PIXELS

# ArcFace's (x, y) positions in a 112x112 crop: the eyes, the nose tip and the mouth corners, each pair left to right.
LANDMARK_TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def align_face(image: ImageArray, landmarks: NDArray[Any]) -> ImageArray:
    """Crop a face with the least-squares similarity transform from `landmarks` to the template.

    Args:
        image: Shape (height, width, 3).
        landmarks: Shape (5, 2), as (x, y) in pixels, in the order of `LANDMARK_TEMPLATE`.

    Returns:
        Shape (CROP_PIXELS, CROP_PIXELS, 3): the aligned face with its margin.
    """
    # With points as complex numbers, rotation and scale are a single least-squares factor.
    source_points = landmarks @ [1, 1j]
    target_points = (LANDMARK_TEMPLATE + MARGIN_PIXELS) @ [1, 1j]
    centered_points = source_points - source_points.mean()
    factor = np.vdot(centered_points, target_points) / np.vdot(centered_points, centered_points)
    translation = target_points.mean() - factor * source_points.mean()
    matrix = np.array([[factor.real, -factor.imag, translation.real], [factor.imag, factor.real, translation.imag]])
    return warp_image(image, matrix, (CROP_PIXELS, CROP_PIXELS))


def warp_image(image: ImageArray, matrix: NDArray[Any], output_size: tuple[int, int]) -> ImageArray:
    """Apply a similarity transform. Output pixels that map outside `image` are black.

    Args:
        image: Shape (height, width, 3).
        matrix: Shape (2, 3), from input to output pixel coordinates.
        output_size: Width and height in pixels.
    """
    matrix = matrix.astype(np.float64)  # a copy, which the loop below updates
    scale = _get_scale(matrix)
    if scale <= 0.5:
        image, matrix = _crop_to_source_region(image, matrix, output_size, block_pixels=2 ** int(-np.log2(scale)))
    # Bilinear interpolation aliases at a scale of one half or less, so halve the image by area averaging first.
    while _get_scale(matrix) <= 0.5 and min(image.shape[:2]) >= 2:
        even_sized_image = image[: image.shape[0] & ~1, : image.shape[1] & ~1]
        image = cv2.resize(even_sized_image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2
        matrix[:, :2] *= 2
    return cv2.warpAffine(image, matrix, output_size, flags=cv2.INTER_LINEAR)


def _get_scale(matrix: NDArray[Any]) -> float:
    return float(np.hypot(*matrix[0, :2]))


def _crop_to_source_region(
    image: ImageArray, matrix: NDArray[Any], output_size: tuple[int, int], block_pixels: int
) -> tuple[ImageArray, NDArray[Any]]:
    """Return the region of `image` that the warp reads, and the equivalent of `matrix` for that region.

    The region's edges are multiples of `block_pixels`, so that area averaging gives the same values as on all of
    `image`.
    """
    width, height = output_size
    output_corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    source_corners = cv2.invertAffineTransform(matrix) @ output_corners
    last_block = (np.array(image.shape[1::-1]) // block_pixels - 1).clip(0)
    left, top = (source_corners.min(1) // block_pixels - 1).clip(0, last_block).astype(int) * block_pixels
    right, bottom = (source_corners.max(1) // block_pixels + 2).clip(1).astype(int) * block_pixels
    translation = matrix[:, 2] + matrix[:, :2] @ (left, top)
    return image[top:bottom, left:right], np.column_stack([matrix[:, :2], translation])
