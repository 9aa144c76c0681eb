"""Hand detection by skin color."""

import cv2
import numpy as np

from mmid.errors import ItemError
from mmid.media.image import ImageArray
from mmid.models.face_detection.base import FaceDetector
from mmid.signs.bounding_box import BoundingBox

# Y, Cr and Cb. All skin tones have about the same chroma (Chai and Ngan, 1999).
SKIN_LOWER_BOUND = (30, 133, 77)
SKIN_UPPER_BOUND = (255, 173, 127)
DETECTION_PIXELS = 320  # a larger image is downscaled to this side length
MIN_HAND_AREA_FRACTION = 0.002  # of the image
HAND_MARGIN_FRACTION = 0.12  # of the hand's longer side
# The top-left and bottom-right corners of a region that covers the ears, forehead and neck, in units of the face's
# bounding box and relative to its top-left corner.
HEAD_CORNERS = ((-0.15, -0.3), (1.15, 1.6))


def detect_hand(image: ImageArray, face_detector: FaceDetector) -> BoundingBox:
    """Find the largest skin-colored connected component outside any head.

    Args:
        image: RGB, shape (height, width, 3).
        face_detector: Locates the heads to ignore.

    Returns:
        The component's bounding box with a margin, which may extend beyond the image.

    Raises:
        ItemError: No component covers `MIN_HAND_AREA_FRACTION` of the image.
    """
    scale = min(1.0, DETECTION_PIXELS / max(image.shape))
    downscaled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    ycrcb = cv2.cvtColor(downscaled, cv2.COLOR_RGB2YCrCb)
    skin_mask = cv2.inRange(ycrcb, np.array(SKIN_LOWER_BOUND), np.array(SKIN_UPPER_BOUND))
    for face in face_detector.detect(downscaled):
        (left, top), (right, bottom) = (face.top_left + face.size * np.array(HEAD_CORNERS)).clip(0).astype(int)
        skin_mask[top:bottom, left:right] = 0
    skin_mask = cv2.morphologyEx(skin_mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))

    components = cv2.connectedComponentsWithStats(skin_mask)[2][1:]  # row 0 is the background
    areas = components[:, cv2.CC_STAT_AREA]
    if not len(areas) or areas.max() < MIN_HAND_AREA_FRACTION * skin_mask.size:
        raise ItemError(
            "has no skin-coloured hand region; for greyscale images or gloves, give x, y, w and h or omit --crop",
            code="no_hand",
        )
    left, top, width, height = (components[areas.argmax(), :4] / scale).tolist()
    margin = HAND_MARGIN_FRACTION * max(width, height)
    return BoundingBox(left - margin, top - margin, width + 2 * margin, height + 2 * margin)
