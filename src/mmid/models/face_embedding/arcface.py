"""Face embedding networks in ONNX files with the input format of ArcFace (Deng et al. 2019)."""

from collections.abc import Sequence

import numpy as np

from mmid.errors import MmidError
from mmid.media.image import ImageArray
from mmid.models.downloads import get_weights_path
from mmid.models.face_embedding.crop import FACE_PIXELS, remove_margin
from mmid.models.spec import ModelSpec
from mmid.runtime.onnx_session import OnnxSession

CPU_BATCH_SIZE = 2  # larger batches overflow the processor's cache and run slower
GPU_BATCH_SIZE = 64


class ArcFace:
    """Runs a network that takes aligned 112x112 RGB faces as `(pixel - pixel_mean) / pixel_scale`.

    Attributes:
        is_channels_last: Whether the file takes (batch, height, width, 3) instead of (batch, 3, height, width).
        fixed_batch_size: The only batch size that the file accepts, or 0 if it accepts any.
    """

    pixel_mean = 127.5
    pixel_scale = 127.5

    def __init__(self, spec: ModelSpec, device: str) -> None:
        path = get_weights_path(spec)
        self._session = OnnxSession(path, device)
        batch_size, *declared_shape = self._session.input_shape
        image_shape = [size if isinstance(size, int) else FACE_PIXELS for size in declared_shape]
        self.is_channels_last = image_shape == [FACE_PIXELS, FACE_PIXELS, 3]
        if not self.is_channels_last and image_shape != [3, FACE_PIXELS, FACE_PIXELS]:
            raise MmidError(f"{path} takes input of shape {declared_shape}; a face model must take 3x112x112")
        self.fixed_batch_size = batch_size if isinstance(batch_size, int) and batch_size > 0 else 0
        self._batch_size = self.fixed_batch_size or (CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE)

    def embed(self, crops: Sequence[ImageArray]) -> np.ndarray:
        faces = np.stack([remove_margin(crop) for crop in crops]).astype(np.float32)
        faces = (faces - self.pixel_mean) / self.pixel_scale
        if not self.is_channels_last:
            faces = faces.transpose(0, 3, 1, 2)
        embeddings = []
        for start in range(0, len(faces), self._batch_size):
            batch = faces[start : start + self._batch_size]
            padded_batch = np.resize(batch, (self.fixed_batch_size or len(batch), *batch.shape[1:]))
            embeddings.append(self._session.run(padded_batch)[0].reshape(len(padded_batch), -1)[: len(batch)])
        return np.concatenate(embeddings)
