"""The interface of voice activity detectors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np

FRAME_SAMPLES = 512  # 32 ms at 16 kHz


class VoiceActivityDetector(Protocol):
    def compute_speech_probabilities(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Compute the probability of speech in each frame of one waveform.

        Args:
            blocks: Consecutive float32 blocks of 16 kHz mono samples, each a multiple of `FRAME_SAMPLES` long.

        Returns:
            Shape (frame_count,).
        """
