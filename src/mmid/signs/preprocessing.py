"""Conversion of sign images to network inputs: a square crop around the hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from mmid.choices import Crop
from mmid.errors import ItemError
from mmid.manifest.item import Item
from mmid.manifest.segment import SegmentFailure
from mmid.media.image import ImageArray, read_image
from mmid.models.face_detection.base import FaceDetector
from mmid.models.registry import MODELS
from mmid.runtime.parallel import catch_item_error, run_parallel
from mmid.signs.bounding_box import BoundingBox, clip_bbox, parse_bbox
from mmid.signs.hand_detection import detect_hand
from mmid.signs.model import PreprocessingConfig

GRAYSCALE_PROBE_COUNT = 20


@dataclass(frozen=True)
class PreprocessedImages:
    """The usable items in input order, their network inputs, and the failures of the other items."""

    items: list[Item]
    images: np.ndarray  # uint8, shape (len(items), channel_count, input_pixels, input_pixels)
    failures: list[SegmentFailure]


def is_grayscale_dataset(items: Sequence[Item]) -> bool:
    """Return whether no readable image among the first `GRAYSCALE_PROBE_COUNT` items has color."""
    for item in items[:GRAYSCALE_PROBE_COUNT]:
        try:
            image, _ = read_image(item.path)
        except ItemError:
            continue  # `preprocess_items` reports it
        if not (image == image[:, :, :1]).all():
            return False
    return True


def preprocess_items(items: Sequence[Item], config: PreprocessingConfig, jobs: int | None) -> PreprocessedImages:
    """Decode and crop the images in parallel."""
    face_detector = MODELS["haar"].load("cpu") if config.crop is Crop.HAND else None

    def preprocess_item(item: Item) -> ImageArray:
        image, _ = read_image(item.path)
        bbox = None if config.crop is Crop.NONE else parse_bbox(item.segment)
        return preprocess_image(image, bbox, config, face_detector)

    usable_items, images, failures = [], [], []
    for item, result in run_parallel(partial(catch_item_error, preprocess_item), items, "images", jobs, ordered=True):
        if isinstance(result, ItemError):
            failures.append(SegmentFailure(item.segment, result))
        else:
            usable_items.append(item)
            images.append(result)
    return PreprocessedImages(usable_items, np.array(images, np.uint8), failures)


def preprocess_image(
    image: ImageArray, bbox: BoundingBox | None, config: PreprocessingConfig, face_detector: FaceDetector | None
) -> ImageArray:
    """Crop an RGB image to `bbox`, else to the detected hand, else not at all.

    Args:
        image: Shape (height, width, 3).
        bbox: It is clipped to the image.
        config: The output shape.
        face_detector: None disables hand detection.

    Returns:
        uint8, shape (channel_count, input_pixels, input_pixels).
    """
    height, width = image.shape[:2]
    if bbox is not None:
        bbox = clip_bbox(bbox, width, height)
    else:
        bbox = detect_hand(image, face_detector) if face_detector else BoundingBox(0, 0, width, height)
    crop = crop_square(image, bbox, config.input_pixels)
    return cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)[None] if config.channel_count == 1 else crop.transpose(2, 0, 1)


def crop_square(image: ImageArray, bbox: BoundingBox, output_pixels: int) -> ImageArray:
    """Expand `bbox` to a square, which preserves the aspect ratio, and resample it. The image's edges are replicated.

    Returns:
        Shape (output_pixels, output_pixels, 3).
    """
    square_pixels = math.ceil(max(bbox.width, bbox.height))
    # Downscale by area averaging first, because the bilinear warp would alias.
    scale = min(1.0, output_pixels / square_pixels)
    downscaled_size = [max(1, round(length * scale)) for length in (image.shape[1], image.shape[0])]
    downscaled = cv2.resize(image, downscaled_size, interpolation=cv2.INTER_AREA)
    zoom = output_pixels / (square_pixels * scale)
    center = bbox.left + bbox.width / 2, bbox.top + bbox.height / 2
    translation = [output_pixels / 2 - (coordinate * scale - 0.5) * zoom - 0.5 for coordinate in center]
    transform = np.column_stack([np.eye(2) * zoom, translation])
    return cv2.warpAffine(downscaled, transform, (output_pixels, output_pixels), borderMode=cv2.BORDER_REPLICATE)
