from dataclasses import replace

import cv2
import numpy as np
import pytest

from mmid.media.image import read_image
from mmid.models.face_detection.yunet import MIN_SCORE, NMS_IOU_THRESHOLD
from mmid.models.face_embedding.crop import remove_margin
from mmid.models.registry import MODELS
from mmid.models.spec import WeightsFile
from mmid.vision.alignment import align_face
from support.shared_data import MODELS_DIRECTORY

YUNET_PATH = MODELS_DIRECTORY / "face_detection_yunet_2023mar.onnx"
FACE_NETWORK_PATH = MODELS_DIRECTORY / "mobilefacenet.onnx"  # in place of SFace's weights


def test_detection_alignment_and_sface_preprocessing_match_opencv(shared_data):
    detector = MODELS["yunet"].load("cpu")
    sface = replace(MODELS["sface"], weights=WeightsFile.from_path(FACE_NETWORK_PATH)).load("cpu")
    opencv_detector = cv2.FaceDetectorYN.create(str(YUNET_PATH), "", (250, 250), MIN_SCORE, NMS_IOU_THRESHOLD)
    opencv_recognizer = cv2.FaceRecognizerSF.create(str(FACE_NETWORK_PATH), "")
    face_count = 0
    for path in sorted((shared_data / "faces/lfw10-colour").glob("*/*"))[::3]:
        image = read_image(str(path))[0]
        bgr_image = np.ascontiguousarray(image[..., ::-1])
        for detection, expected_row in zip(detector.detect(image), opencv_detector.detect(bgr_image)[1], strict=True):
            row = [*detection.bbox, *detection.landmarks.ravel(), detection.score]
            assert row == pytest.approx(expected_row, abs=0.01)
            crop = align_face(image, detection.landmarks)
            expected_crop = opencv_recognizer.alignCrop(bgr_image, expected_row)
            assert np.abs(remove_margin(crop) - expected_crop[..., ::-1].astype(float)).mean() < 0.1
            embedding, expected_embedding = sface.embed([crop])[0], opencv_recognizer.feature(expected_crop)[0]
            norm_product = np.linalg.norm(embedding) * np.linalg.norm(expected_embedding)
            assert embedding @ expected_embedding / norm_product > 0.999
            face_count += 1
    assert face_count > 30
