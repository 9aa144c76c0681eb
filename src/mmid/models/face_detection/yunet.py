"""YuNet (Wu, Peng and Yu 2023): a face detector with five landmarks."""

from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from mmid.media.image import ImageArray
from mmid.models.downloads import get_weights_path
from mmid.models.face_detection.base import FaceDetection
from mmid.models.onnx_cache import open_derived_session
from mmid.models.spec import ModelSpec
from mmid.runtime.batching import DynamicBatcher

STRIDES = (8, 16, 32)
MIN_SCORE = 0.7
NMS_IOU_THRESHOLD = 0.3


class YuNet:
    has_landmarks = True

    def __init__(self, spec: ModelSpec, device: str) -> None:
        weights_path = get_weights_path(spec)
        write_model = partial(write_dynamic_size_model, weights_path)
        session = open_derived_session(f"{weights_path.stem}.any-size.onnx", write_model, device)
        self._run_network = session.run if device == "cpu" else DynamicBatcher(session.run).run

    def detect(self, image: ImageArray) -> list[FaceDetection]:
        batch = _pad_to_bgr_batch(image)
        outputs = self._run_network(batch)
        # The network has four heads, each with one output per stride.
        class_scores, objectness, box_offsets, landmark_offsets = [
            np.concatenate(outputs[start : start + len(STRIDES)], axis=1)[0]
            for start in range(0, len(outputs), len(STRIDES))
        ]
        squared_scores = class_scores * objectness
        candidates = np.flatnonzero(squared_scores >= MIN_SCORE**2)
        if not len(candidates):
            return []

        all_anchors, all_strides = _compute_anchors(*batch.shape[2:])
        anchors, strides = all_anchors[candidates], all_strides[candidates]
        scores = np.sqrt(squared_scores[candidates, 0]).tolist()
        sizes = np.exp(box_offsets[candidates, 2:]) * strides
        bboxes = np.hstack([(anchors + box_offsets[candidates, :2]) * strides - sizes / 2, sizes])
        landmarks = (anchors[:, None] + landmark_offsets[candidates].reshape(-1, 5, 2)) * strides[:, None]
        selected_indices = cv2.dnn.NMSBoxes(bboxes.tolist(), scores, 0, NMS_IOU_THRESHOLD)
        return [FaceDetection(bboxes[index], landmarks[index], scores[index]) for index in selected_indices]


def _pad_to_bgr_batch(image: ImageArray) -> np.ndarray:
    """Return shape (1, 3, height, width), with both sides zero-padded to a multiple of the largest stride."""
    height, width = image.shape[:2]
    batch = np.zeros((1, 3, height + -height % STRIDES[-1], width + -width % STRIDES[-1]), np.float32)
    batch[0, :, :height, :width] = image.transpose(2, 0, 1)[::-1]
    return batch


@lru_cache(16)
def _compute_anchors(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each output cell's column and row, of shape (cell_count, 2), and its stride, of shape (cell_count, 1)."""
    grids = [np.indices((height // stride, width // stride))[::-1].reshape(2, -1).T for stride in STRIDES]
    return np.concatenate(grids), np.repeat(STRIDES, [len(grid) for grid in grids])[:, None]


def write_dynamic_size_model(source_path: Path, output_path: Path) -> None:
    """Copy the ONNX file with dynamic height and width. It declares 640x640, but is fully convolutional."""
    import onnx

    model = onnx.load(source_path)
    height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
    height.dim_param, width.dim_param = "height", "width"
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_param = f"{output.name}_cells"
    del model.graph.value_info[:]
    onnx.save(model, output_path)
