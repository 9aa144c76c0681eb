"""The interface and the result type of face detectors."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mmid.media.image import ImageArray


@dataclass(frozen=True)
class FaceDetection:
    """One detected face, in pixel coordinates.

    Attributes:
        bbox: Shape (4,): x and y of the top-left corner, width and height.
        landmarks: Shape (5, 2): x and y of the eyes, the nose tip and the mouth corners, left to right in the image.
        score: The detector's confidence, from 0 to 1.
    """

    bbox: np.ndarray
    landmarks: np.ndarray
    score: float

    @property
    def top_left(self) -> np.ndarray:
        return self.bbox[:2]

    @property
    def size(self) -> np.ndarray:
        """Width and height."""
        return self.bbox[2:]

    @property
    def center(self) -> np.ndarray:
        return np.asarray(self.top_left + self.size / 2)

    @property
    def side_length(self) -> float:
        """The side of a square with the area of the bounding box."""
        return float(np.sqrt(self.size.prod()))

    def transform(self, scale: float | np.ndarray, shift: float | np.ndarray = 0.0) -> "FaceDetection":
        """Map every point to `point * scale + shift`. Each argument is a scalar or an (x, y) pair."""
        bbox = np.concatenate([self.top_left * scale + shift, self.size * scale])
        return FaceDetection(bbox, self.landmarks * scale + shift, self.score)

    def is_same_face(self, detection: "FaceDetection") -> bool:
        """Return whether the two centers are closer than a third of the larger side length."""
        return bool(np.hypot(*(self.center - detection.center)) < max(self.side_length, detection.side_length) / 3)


class FaceDetector(Protocol):
    """Several threads may share one detector."""

    has_landmarks: bool  # False if the landmarks are only estimated from the bounding box

    def detect(self, image: ImageArray) -> list[FaceDetection]:
        """Detect the faces in an RGB image of shape (height, width, 3)."""
