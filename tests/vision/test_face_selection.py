import cv2
import numpy as np
import pytest

from mmid.choices import FaceSelection
from mmid.models.face_detection.base import FaceDetection
from mmid.vision.face_selection import (
    RejectionReason,
    compute_sharpness,
    is_aligned_crop,
    reject_if_blurred,
    reject_if_tiny_or_inset,
    select_face,
)

FRAME_SIZE = np.array([1000.0, 500.0])
NOISE_CROP = np.random.default_rng(0).integers(0, 128, (160, 160, 3), np.uint8) * 2


def make_detection(center_x, center_y, side_length):
    bbox = np.array([center_x - side_length / 2, center_y - side_length / 2, side_length, side_length])
    return FaceDetection(bbox, np.zeros((5, 2)), 1.0)


def test_stored_rejection_keys_are_stable():
    assert set(RejectionReason) == {"no face", "tiny", "ambiguous", "inset", "blurred"}


@pytest.mark.parametrize(
    ("selection", "faces", "expected_index"),
    [
        (FaceSelection.SINGLE, [(100, 250, 50)], 0),
        (FaceSelection.SINGLE, [(500, 250, 200), (100, 250, 20)], None),
        (FaceSelection.DOMINANT, [(500, 250, 100), (200, 250, 141)], 1),
        (FaceSelection.DOMINANT, [(500, 250, 100), (200, 250, 139)], None),
        (FaceSelection.CENTRAL, [(200, 250, 140), (500, 250, 100)], 1),
        (FaceSelection.CENTRAL, [(200, 250, 140), (500, 250, 60)], 0),
        (FaceSelection.CENTRAL, [(400, 250, 100), (610, 250, 100)], None),
    ],
)
def test_selection_rules(selection, faces, expected_index):
    detections = [make_detection(*face) for face in faces]
    expected_face = None if expected_index is None else detections[expected_index]
    assert select_face(detections, selection, FRAME_SIZE) is expected_face


@pytest.mark.parametrize(
    ("face", "min_face_pixels", "allow_edge_faces", "expected_reason"),
    [
        ((500, 250, 40), 32, False, None),
        ((500, 250, 40), 41, False, RejectionReason.TINY),
        ((500, 250, 34), 0, False, RejectionReason.TINY),
        ((850, 100, 100), 32, False, RejectionReason.INSET),
        ((250, 400, 100), 32, False, RejectionReason.INSET),
        ((250, 100, 100), 32, False, None),
        ((850, 100, 180), 32, False, None),
        ((850, 100, 100), 32, True, None),
    ],
)
def test_size_and_position_rules(face, min_face_pixels, allow_edge_faces, expected_reason):
    detection = make_detection(*face)
    reason = reject_if_tiny_or_inset(detection, FRAME_SIZE, min_face_pixels, allow_edge_faces=allow_edge_faces)
    assert reason is expected_reason


def test_blurred_crop_is_rejected_unless_the_check_is_disabled():
    blurred_crop = cv2.GaussianBlur(NOISE_CROP, (0, 0), 8)
    assert reject_if_blurred(NOISE_CROP) is NOISE_CROP
    assert reject_if_blurred(blurred_crop) is RejectionReason.BLURRED
    assert reject_if_blurred(blurred_crop, min_sharpness=0) is blurred_crop


def test_sharpness_is_independent_of_brightness():
    assert compute_sharpness(NOISE_CROP // 2) == pytest.approx(compute_sharpness(NOISE_CROP), rel=0.01)


def test_aligned_crop_requires_marker_and_size():
    assert is_aligned_crop(NOISE_CROP, True)
    assert not is_aligned_crop(NOISE_CROP, False)
    assert not is_aligned_crop(NOISE_CROP[:150], True)
