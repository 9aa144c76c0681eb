"""Log mel filterbank features as Kaldi computes them, without dither."""

from types import ModuleType
from typing import Any

import numpy as np

from mmid.media import SAMPLE_RATE

MEL_BIN_COUNT = 80
WINDOW_SAMPLES = 400  # 25 ms
HOP_SAMPLES = 160  # 10 ms
FFT_SAMPLES = 512
MIN_FREQUENCY_HERTZ = 20
PRE_EMPHASIS = 0.97
ENERGY_FLOOR = float(np.finfo(np.float32).eps)


def _convert_to_mel(hertz: np.ndarray) -> np.ndarray:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _build_mel_filters() -> np.ndarray:
    """Return triangular filters of shape (FFT_SAMPLES // 2 + 1, MEL_BIN_COUNT)."""
    min_mel, max_mel = _convert_to_mel(np.array([MIN_FREQUENCY_HERTZ, SAMPLE_RATE / 2])).tolist()
    centers, half_width = np.linspace(min_mel, max_mel, MEL_BIN_COUNT + 2, retstep=True)
    bin_mels = _convert_to_mel(np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE))
    return np.asarray(np.maximum(0, 1 - np.abs(bin_mels[:, None] - centers[1:-1]) / half_width), np.float32)


_MEL_FILTERS = _build_mel_filters()
_POVEY_WINDOW = (np.hanning(WINDOW_SAMPLES) ** 0.85).astype(np.float32)


def count_frames(sample_count: int) -> int:
    return 1 + (sample_count - WINDOW_SAMPLES) // HOP_SAMPLES


def compute_filterbanks(samples: Any, array_module: ModuleType = np) -> Any:
    """Compute log mel energies.

    Args:
        samples: Shape (..., sample_count), 16 kHz, in [-1, 1]. A numpy array, or a torch tensor on any device.
        array_module: `numpy` or `torch`, to match `samples`.

    Returns:
        Shape (..., frame_count, MEL_BIN_COUNT), in natural logarithms of power.
    """
    indices = HOP_SAMPLES * np.arange(count_frames(samples.shape[-1]))[:, None] + np.arange(WINDOW_SAMPLES)
    window = array_module.asarray(_POVEY_WINDOW, device=samples.device)
    mel_filters = array_module.asarray(_MEL_FILTERS, device=samples.device)
    frames = samples[..., array_module.asarray(indices, device=samples.device)]
    frames -= frames.mean(-1)[..., None]
    frames[..., 1:] -= PRE_EMPHASIS * frames[..., :-1]  # the window zeroes the first sample anyway
    spectrum = array_module.fft.rfft(frames * window, FFT_SAMPLES)
    return array_module.log(((spectrum.real**2 + spectrum.imag**2) @ mel_filters).clip(min=ENERGY_FLOOR))


def compute_normalized_filterbanks(waveform: np.ndarray) -> np.ndarray:
    """Return one clip's filterbanks minus their mean over time, of shape (MEL_BIN_COUNT, frame_count)."""
    filterbanks = compute_filterbanks(waveform)
    return np.asarray((filterbanks - filterbanks.mean(0)).T)
