"""Selects the speaker's face among the detections, and holds the rules that reject a detected face.

The detector applies its own score threshold first, such as `MIN_SCORE` in `models/face_detection/yunet.py`.
"""

from enum import StrEnum

import cv2
import numpy as np

from mmid.choices import FaceSelection
from mmid.media.image import ImageArray
from mmid.models.face_detection.base import FaceDetection, FaceDetector
from mmid.models.face_embedding.crop import CROP_PIXELS, remove_margin
from mmid.vision.alignment import align_face
from mmid.vision.detection import detect_multiscale, refine_detection

DOMINANT_SIDE_RATIO = 1.4  # about twice the area
MIN_SHARPNESS = 0.33
# Both are fractions of the frame's shorter side. A face below the first belongs to a wide shot.
MIN_FACE_TO_FRAME_RATIO = 0.07
MAX_INSET_TO_FRAME_RATIO = 0.35


class RejectionReason(StrEnum):
    """Why an image or frame gives no crop. The values are stored as the keys of the extraction counts."""

    NO_FACE = "no face"
    TINY = "tiny"
    AMBIGUOUS = "ambiguous"
    INSET = "inset"
    BLURRED = "blurred"


def select_face_crop(
    detector: FaceDetector,
    image: ImageArray,
    selection: FaceSelection,
    *,
    min_face_pixels: float = 0,
    min_sharpness: float = MIN_SHARPNESS,
) -> ImageArray | RejectionReason:
    """Return the aligned crop of a still image's selected face, or the reason for rejecting the image."""
    detections = detect_multiscale(detector, image)
    if not detections:
        return RejectionReason.NO_FACE
    face = select_face(detections, selection, np.array(image.shape[1::-1], float))
    if face is None:
        return RejectionReason.AMBIGUOUS
    if face.side_length < min_face_pixels:
        return RejectionReason.TINY
    return reject_if_blurred(align_face(image, refine_detection(detector, image, face).landmarks), min_sharpness)


def select_face(
    detections: list[FaceDetection], selection: FaceSelection, image_size: np.ndarray
) -> FaceDetection | None:
    """Apply the `selection` rule to one or more detections, and return None if the choice is ambiguous.

    `image_size` is the width and height in pixels.
    """
    if len(detections) == 1:
        return detections[0]
    if selection is FaceSelection.SINGLE:
        return None
    largest, second_largest, *_ = sorted(detections, key=lambda face: -face.side_length)
    if selection is FaceSelection.DOMINANT:
        return largest if largest.side_length >= DOMINANT_SIDE_RATIO * second_largest.side_length else None

    def compute_center_distance(face: FaceDetection) -> float:
        return float(np.hypot(*(face.center - image_size / 2)))

    candidates = [face for face in detections if face.side_length >= largest.side_length / 2]
    nearest, *competitors = sorted(candidates, key=compute_center_distance)
    if (
        competitors
        and compute_center_distance(competitors[0]) - compute_center_distance(nearest) < nearest.side_length / 4
    ):
        return None
    return nearest


def filter_insets(
    detections: list[FaceDetection], selection: FaceSelection, frame_size: np.ndarray, *, allow_edge_faces: bool
) -> list[FaceDetection]:
    """Drop a video frame's insets before `select_face`, unless all faces are insets or the rule counts every face."""
    if allow_edge_faces or selection is FaceSelection.SINGLE:
        return detections
    return [face for face in detections if not is_inset(face, frame_size)] or detections


def reject_if_tiny_or_inset(
    face: FaceDetection, frame_size: np.ndarray, min_face_pixels: float, *, allow_edge_faces: bool
) -> RejectionReason | None:
    """Return the reason to reject a video frame's face for its size or position, or None to accept it."""
    if face.side_length < max(min_face_pixels, MIN_FACE_TO_FRAME_RATIO * frame_size.min()):
        return RejectionReason.TINY
    if not allow_edge_faces and is_inset(face, frame_size):
        return RejectionReason.INSET
    return None


def reject_if_blurred(crop: ImageArray, min_sharpness: float = MIN_SHARPNESS) -> ImageArray | RejectionReason:
    """Return `crop` unless it is blurred. A `min_sharpness` of 0 disables the check."""
    if min_sharpness and compute_sharpness(crop) < min_sharpness:
        return RejectionReason.BLURRED
    return crop


def is_inset(face: FaceDetection, frame_size: np.ndarray) -> bool:
    """Check whether `face` is small and at a side or in a lower corner of the frame.

    Cameras center the speaker, whereas broadcasters put a sign language interpreter's inset in these regions.
    """
    if face.side_length >= MAX_INSET_TO_FRAME_RATIO * frame_size.min():
        return False
    relative_x, relative_y = face.center / frame_size
    horizontal_offset = abs(relative_x - 0.5)
    return bool(horizontal_offset > 0.3 or (horizontal_offset > 0.2 and relative_y > 0.55))


def compute_sharpness(crop: ImageArray) -> float:
    """Return the ratio of fine to coarse difference-of-Gaussians contrast in the center of an aligned crop.

    As a ratio it does not depend on the illumination.
    """
    gray = cv2.cvtColor(remove_margin(crop), cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, medium, coarse = (cv2.GaussianBlur(gray, (0, 0), sigma)[36:104, 26:86] for sigma in (1, 2, 5))
    return float((fine - medium).std() / max((medium - coarse).std(), 1.0))


def is_aligned_crop(image: ImageArray, has_crop_marker: bool) -> bool:
    """Check the result of `read_image`. Image editors preserve the marker, so the size must match too."""
    return has_crop_marker and image.shape[:2] == (CROP_PIXELS, CROP_PIXELS)
