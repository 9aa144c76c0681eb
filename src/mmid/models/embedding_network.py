"""The interface of face and speaker embedding networks."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class EmbeddingNetwork(Protocol):
    def embed(self, inputs: Sequence[np.ndarray], /) -> np.ndarray:
        """Compute one embedding per input. Several threads may call this at once.

        Args:
            inputs: Aligned RGB crops of shape (CROP_PIXELS, CROP_PIXELS, 3) and dtype uint8, or 16 kHz mono waveforms
                in [-1, 1] of at least 0.25 s each.

        Returns:
            Shape (input_count, dimension), not normalized. No row depends on the other inputs.
        """
