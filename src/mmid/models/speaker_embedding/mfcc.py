"""Means and standard deviations of mel-frequency cepstral coefficients: a handcrafted speaker descriptor."""

from collections.abc import Sequence

import numpy as np
from librosa.feature import mfcc

from mmid.media import SAMPLE_RATE
from mmid.models.speaker_embedding.filterbanks import compute_filterbanks
from mmid.models.spec import ModelSpec

COEFFICIENT_COUNT = 24
ACTIVE_LOG_POWER_RANGE = 7.0  # in natural logarithms, about 30 dB


class MfccStatistics:
    def __init__(self, spec: ModelSpec, device: str) -> None:
        pass

    def embed(self, waveforms: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([_compute_statistics(waveform) for waveform in waveforms])


def _compute_statistics(waveform: np.ndarray) -> np.ndarray:
    """Return shape (2 * COEFFICIENT_COUNT,)."""
    filterbanks = compute_filterbanks(waveform / max(float(np.abs(waveform).max()), 1e-6))
    # Quiet frames describe the room, not the speaker.
    frame_levels = filterbanks.max(axis=1)
    active_frames = filterbanks[frame_levels >= np.quantile(frame_levels, 0.95) - ACTIVE_LOG_POWER_RANGE]
    # Coefficient 0 is only the level. Higher coefficients are smaller, so a lifter gives them equal weight.
    lifter = np.arange(1, COEFFICIENT_COUNT + 1)[:, None] ** 0.5
    coefficients = mfcc(S=active_frames.T, sr=SAMPLE_RATE, n_mfcc=COEFFICIENT_COUNT + 1)[1:] * lifter
    deviations = coefficients.std(axis=1)
    return np.concatenate([coefficients.mean(axis=1), deviations - deviations.mean()])
