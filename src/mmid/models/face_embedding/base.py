"""The base class of the face networks that torch can fine-tune."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from mmid.models.backbone import Backbone


class FaceBackbone(Backbone):
    """Resizes the crop with its margin, and standardizes the channels.

    Attributes:
        input_pixels: Side length of the network's input.
        pixel_mean: Mean of pixels in [0, 1]: one value, or one per RGB channel.
        pixel_std: Standard deviation, in the same form.
    """

    input_pixels: int
    pixel_mean: Sequence[float] = (0.5,)
    pixel_std: Sequence[float] = (0.5,)

    def prepare_input(self, array: np.ndarray) -> np.ndarray:
        interpolation = cv2.INTER_AREA if self.input_pixels < len(array) else cv2.INTER_LINEAR
        size = (self.input_pixels, self.input_pixels)
        return cv2.resize(array, size, interpolation=interpolation).transpose(2, 0, 1)

    def normalize_batch(self, batch: Tensor) -> Tensor:
        mean = batch.new_tensor(self.pixel_mean).view(-1, 1, 1)
        std = batch.new_tensor(self.pixel_std).view(-1, 1, 1)
        return ((batch - mean) / std).contiguous(memory_format=torch.channels_last)
