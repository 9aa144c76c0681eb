"""The YuNet detections that the Haar cascade confirms: the two-detector rule of Sandu (2020)."""

from mmid.media.image import ImageArray
from mmid.models.face_detection.base import FaceDetection
from mmid.models.face_detection.haar import HaarCascade
from mmid.models.face_detection.yunet import YuNet
from mmid.models.spec import ModelSpec


class HaarYuNetEnsemble:
    has_landmarks = True

    def __init__(self, spec: ModelSpec, device: str) -> None:
        self._yunet = YuNet(spec, device)
        self._haar = HaarCascade(spec, device)

    def detect(self, image: ImageArray) -> list[FaceDetection]:
        detections = self._yunet.detect(image)
        haar_detections = self._haar.detect(image) if detections else []
        return [detection for detection in detections if any(map(detection.is_same_face, haar_detections))]
