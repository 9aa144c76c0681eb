"""Decode a complete audio track, to build benchmark and test inputs."""

import math
from pathlib import Path

import numpy as np

from mmid.manifest.interval import Interval
from mmid.media.audio import read_audio
from mmid.media.recording import open_recording


def load_audio(path: str | Path) -> np.ndarray:
    """Return the audio track of `path` as mono float32 at 16 kHz, shape (sample_count,)."""
    with open_recording(str(path)) as recording:
        return np.concatenate(list(read_audio(recording, Interval(0.0, math.inf))))
