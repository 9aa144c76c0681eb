"""Pads audio to VAD frames, and converts per-frame speech probabilities into speech intervals."""

import numpy as np

from mmid.manifest.interval import Interval
from mmid.models.vad.base import FRAME_SAMPLES

ONSET_THRESHOLD = 0.5
OFFSET_THRESHOLD = 0.35
MIN_PAUSE_SAMPLES = 3200  # 0.2 s
MIN_SPEECH_SAMPLES = 4000  # 0.25 s
PADDING_SAMPLES = 480  # 30 ms


def pad_to_whole_frames(samples: np.ndarray) -> np.ndarray:
    """Append zeros up to a multiple of `FRAME_SAMPLES`, which VAD networks require."""
    return np.pad(samples, (0, -len(samples) % FRAME_SAMPLES))


def find_speech_intervals(probabilities: np.ndarray, sample_count: int) -> list[Interval[int]]:
    """Threshold with hysteresis, merge across short pauses, drop short intervals and pad the rest.

    Args:
        probabilities: Shape (frame_count,), one per `FRAME_SAMPLES` samples.
        sample_count: Length of the audio, without the padding of its last frame.

    Returns:
        Sorted, disjoint intervals in samples.
    """
    intervals: list[Interval[int]] = []
    run_boundaries = np.flatnonzero(np.diff(probabilities >= OFFSET_THRESHOLD, prepend=False, append=False))
    for start_frame, end_frame in run_boundaries.reshape(-1, 2):
        is_above_onset = probabilities[start_frame:end_frame] >= ONSET_THRESHOLD
        if not is_above_onset.any():
            continue
        start = int(start_frame + is_above_onset.argmax()) * FRAME_SAMPLES
        end = min(int(end_frame) * FRAME_SAMPLES, sample_count)
        if intervals and start - intervals[-1].end < MIN_PAUSE_SAMPLES:
            intervals[-1] = Interval(intervals[-1].start, end)
        else:
            intervals.append(Interval(start, end))
    return [
        Interval(max(0, interval.start - PADDING_SAMPLES), min(sample_count, interval.end + PADDING_SAMPLES))
        for interval in intervals
        if interval.duration >= MIN_SPEECH_SAMPLES
    ]
