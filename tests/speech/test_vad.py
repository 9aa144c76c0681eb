from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.models.vad.base import FRAME_SAMPLES
from mmid.speech.vad import MIN_SPEECH_SAMPLES, PADDING_SAMPLES, find_speech_intervals


def make_probabilities(runs):
    """Expand (probability, frame_count) pairs."""
    return np.array([probability for probability, frame_count in runs for _ in range(frame_count)])


@pytest.mark.parametrize(
    ("runs", "expected_frame_intervals"),
    [
        pytest.param([(0.4, 30)], [], id="below-onset"),
        pytest.param([(0.4, 10), (0.5, 1), (0.35, 9)], [(10, 20)], id="hysteresis"),
        pytest.param([(1, 7)], [], id="too-short"),
        pytest.param([(1, 10), (0, 6), (1, 10)], [(0, 26)], id="short-pause"),
        pytest.param([(1, 10), (0, 7), (1, 10)], [(0, 10), (17, 27)], id="long-pause"),
    ],
)
def test_thresholds_and_minimum_durations(runs, expected_frame_intervals):
    probabilities = make_probabilities([(0, 5), *runs, (0, 5)])
    assert find_speech_intervals(probabilities, len(probabilities) * FRAME_SAMPLES) == [
        ((5 + start) * FRAME_SAMPLES - PADDING_SAMPLES, (5 + end) * FRAME_SAMPLES + PADDING_SAMPLES)
        for start, end in expected_frame_intervals
    ]


@given(
    st.lists(st.tuples(st.sampled_from([0, 0.4, 1]), st.integers(1, 12)), min_size=1, max_size=10),
    st.integers(0, FRAME_SAMPLES - 1),
)
def test_intervals_are_disjoint_and_within_the_audio(runs, last_frame_padding):
    probabilities = make_probabilities(runs)
    sample_count = len(probabilities) * FRAME_SAMPLES - last_frame_padding
    intervals = find_speech_intervals(probabilities, sample_count)
    assert all(interval.start >= 0 and interval.end <= sample_count for interval in intervals)
    assert all(interval.duration >= MIN_SPEECH_SAMPLES for interval in intervals)
    assert all(previous.end < following.start for previous, following in pairwise(intervals))
