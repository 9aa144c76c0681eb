"""OpenCV's Haar cascade face detector (Viola and Jones 2001)."""

import threading
from importlib.resources import files

import cv2
import numpy as np

from mmid.media.image import ImageArray
from mmid.models.face_detection.base import FaceDetection
from mmid.models.spec import ModelSpec

CASCADE_FILENAME = "haarcascade_frontalface_alt2.xml"
# The cascade returns only boxes. These are the landmarks' typical positions, as fractions of a box's size.
MEAN_LANDMARKS = np.array([[0.31, 0.39], [0.69, 0.39], [0.5, 0.6], [0.34, 0.77], [0.66, 0.77]])


class HaarCascade:
    has_landmarks = False

    def __init__(self, spec: ModelSpec, device: str) -> None:
        self._thread_state = threading.local()  # a CascadeClassifier is not thread-safe

    def detect(self, image: ImageArray) -> list[FaceDetection]:
        if not hasattr(self._thread_state, "cascade"):
            self._thread_state.cascade = cv2.CascadeClassifier(str(files("cv2.data") / CASCADE_FILENAME))
        gray_image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        boxes = self._thread_state.cascade.detectMultiScale(gray_image, scaleFactor=1.1, minNeighbors=4)
        bboxes = np.array(sorted(map(tuple, boxes)), float).reshape(-1, 4)
        return [FaceDetection(bbox, bbox[:2] + MEAN_LANDMARKS * bbox[2:], 1.0) for bbox in bboxes]
