"""Runs a face detector on rescaled views of an image. All results are in the image's own pixel coordinates."""

from typing import NamedTuple

import numpy as np

from mmid.media.image import ImageArray
from mmid.models.face_detection.base import FaceDetection, FaceDetector
from mmid.vision.alignment import warp_image


class _View(NamedTuple):
    max_side_pixels: int
    padding_ratio: float  # the black border on each edge, as a fraction of the view's longer side


_DEFAULT_VIEW = _View(320, 0.0)
_TIGHT_CROP_VIEW = _View(128, 0.3)
_SMALL_FACE_VIEW = _View(960, 0.0)

# Detecting again in a region of interest (ROI) gives each face the same size, and so more accurate landmarks.
ROI_PIXELS = 128
ROI_FACE_PIXELS = 64


def detect_multiscale(detector: FaceDetector, image: ImageArray) -> list[FaceDetection]:
    """Try the default view, a padded view and a high-resolution view, and return the first non-empty result."""
    image_size = np.array(image.shape[1::-1])
    longer_side = image_size.max()
    views = [_DEFAULT_VIEW, _TIGHT_CROP_VIEW]
    if longer_side > _DEFAULT_VIEW.max_side_pixels:  # otherwise the default view already has the full resolution
        views.append(_SMALL_FACE_VIEW)
    for view in views:
        scale = min(1.0, view.max_side_pixels / longer_side)
        padding = view.padding_ratio * min(view.max_side_pixels, longer_side)
        detections = _detect_in_view(detector, image, scale, np.full(2, padding), image_size * scale + 2 * padding)
        if detections:
            return detections
    return []


def detect_in_roi(detector: FaceDetector, image: ImageArray, face: FaceDetection) -> list[FaceDetection]:
    """Detect in a square of twice the size of `face`, centered on it."""
    scale = ROI_FACE_PIXELS / face.side_length
    offset = ROI_PIXELS / 2 - face.center * scale
    return _detect_in_view(detector, image, scale, offset, np.full(2, ROI_PIXELS))


def refine_detection(detector: FaceDetector, image: ImageArray, face: FaceDetection) -> FaceDetection:
    """Return the matching detection in the ROI of `face`, or `face` itself if there is none."""
    if not detector.has_landmarks:
        return face
    return next(filter(face.is_same_face, detect_in_roi(detector, image, face)), face)


def _detect_in_view(
    detector: FaceDetector, image: ImageArray, scale: float, offset: np.ndarray, view_size: np.ndarray
) -> list[FaceDetection]:
    """Detect in `image` scaled by `scale`, shifted by `offset` (x, y) and cropped to `view_size` (width, height)."""
    width, height = np.maximum(view_size.round(), 1).astype(int)
    view = warp_image(image, np.column_stack([np.eye(2) * scale, offset]), (width, height))
    return [face.transform(1 / scale, -offset / scale) for face in detector.detect(view)]
