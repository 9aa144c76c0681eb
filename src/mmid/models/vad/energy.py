"""Voice activity detection by frame energy alone. It classifies applause and bells as speech."""

from collections.abc import Iterable

import numpy as np

from mmid.models.spec import ModelSpec
from mmid.models.vad.base import FRAME_SAMPLES

MIN_THRESHOLD_DECIBELS = -60.0
MAX_BELOW_PEAK_DECIBELS = 30.0
MIN_ABOVE_NOISE_DECIBELS = 6.0
SIGMOID_WIDTH_DECIBELS = 4.0


class EnergyVad:
    def __init__(self, spec: ModelSpec, device: str) -> None:
        pass

    def compute_speech_probabilities(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        powers = [block.reshape(-1, FRAME_SAMPLES).var(axis=1) for block in blocks]
        if not powers:
            return np.zeros(0)
        decibels = 10 * np.log10(np.concatenate(powers) + 1e-12)
        noise_level, peak_level = np.quantile(decibels, [0.05, 0.95])
        threshold = max(
            MIN_THRESHOLD_DECIBELS, peak_level - MAX_BELOW_PEAK_DECIBELS, noise_level + MIN_ABOVE_NOISE_DECIBELS
        )
        return np.asarray(1 / (1 + np.exp((threshold - decibels) / SIGMOID_WIDTH_DECIBELS)))
