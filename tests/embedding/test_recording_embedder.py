import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.embedding.inputs import MIN_WINDOW_SAMPLES
from mmid.embedding.recording_embedder import TARGET_WINDOW_SAMPLES, split_into_chunks, split_into_windows
from mmid.manifest.interval import Interval


@pytest.mark.parametrize(
    ("interval", "expected_seconds", "expected_chunks"),
    [
        (Interval(5.0, 15.0), 10.0, [(5, 15)]),
        (Interval(0.0, 150.0), 150.0, [(0, 64), (64, 150)]),
        (Interval(10.0, math.inf), 190.0, [(10, 74), (74, 138), (138, math.inf)]),
        (Interval(0.0, math.inf), math.inf, [(0, math.inf)]),
    ],
)
def test_last_chunk_extends_to_end_of_interval(interval, expected_seconds, expected_chunks):
    assert split_into_chunks(interval, expected_seconds) == expected_chunks


@given(st.integers(0, 10**6), st.integers(MIN_WINDOW_SAMPLES, 10**6))
def test_windows_partition_speech_evenly(start, sample_count):
    windows = split_into_windows(Interval(start, start + sample_count))
    assert (windows[0].start, windows[-1].end) == (start, start + sample_count)
    assert all(earlier.end == later.start for earlier, later in pairwise(windows))
    assert all(MIN_WINDOW_SAMPLES <= window.duration <= 1.5 * TARGET_WINDOW_SAMPLES for window in windows)


def test_too_short_speech_has_no_window():
    assert split_into_windows(Interval(0, MIN_WINDOW_SAMPLES - 1)) == []
