from types import SimpleNamespace

import numpy as np
import pytest

from mmid.errors import ItemError
from mmid.models.face_detection.base import FaceDetection
from mmid.signs.hand_detection import detect_hand
from support.signs import SKIN_COLOR


def make_detector(*bboxes):
    detections = [FaceDetection(np.array(bbox, float), np.zeros((5, 2)), 1.0) for bbox in bboxes]
    return SimpleNamespace(detect=lambda image: detections)


def test_hand_is_largest_skin_region_outside_head():
    image = np.zeros((240, 320, 3), np.uint8)
    image[40:160, 200:280] = SKIN_COLOR  # the face and neck
    image[100:150, 20:45] = SKIN_COLOR  # the hand
    image[10:20, 10:20] = SKIN_COLOR
    assert detect_hand(image, make_detector((200, 40, 80, 80))) == pytest.approx((14, 94, 37, 62))
    assert detect_hand(image, make_detector()).left > 150


def test_grayscale_image_has_no_hand():
    with pytest.raises(ItemError, match="no skin-coloured hand"):
        detect_hand(np.full((48, 48, 3), 170, np.uint8), make_detector())
