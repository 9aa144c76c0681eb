"""Histograms of oriented gradients (Dalal and Triggs 2005): a handcrafted face descriptor."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmid.media.image import ImageArray
from mmid.models.face_embedding.crop import remove_margin
from mmid.models.spec import ModelSpec

WINDOW_SIZE = (64, 64)
BLOCK_SIZE = (16, 16)
BLOCK_STRIDE = (12, 12)
CELL_SIZE = (8, 8)
ORIENTATION_COUNT = 9


class HogDescriptor:
    def __init__(self, spec: ModelSpec, device: str) -> None:
        self._descriptor = cv2.HOGDescriptor(WINDOW_SIZE, BLOCK_SIZE, BLOCK_STRIDE, CELL_SIZE, ORIENTATION_COUNT)

    def embed(self, crops: Sequence[ImageArray]) -> np.ndarray:
        histograms = np.sqrt([self._compute_histogram(crop) for crop in crops])
        return np.asarray(histograms - histograms.mean(axis=1, keepdims=True))

    def _compute_histogram(self, crop: ImageArray) -> np.ndarray:
        gray_face = cv2.cvtColor(remove_margin(crop), cv2.COLOR_RGB2GRAY)
        return np.ravel(self._descriptor.compute(cv2.resize(gray_face, WINDOW_SIZE, interpolation=cv2.INTER_AREA)))
