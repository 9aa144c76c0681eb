from hypothesis import given
from hypothesis import strategies as st

from mmid.manifest.interval import Interval
from mmid.speech.clips import pack_into_clips


def list_sample_indices(intervals):
    return [index for start, end in intervals for index in range(start, end)]


@given(st.sets(st.integers(0, 300), max_size=12).map(sorted), st.integers(1, 50))
def test_clips_contain_each_speech_sample_once_in_order(boundaries, clip_samples):
    intervals = [Interval(start, end) for start, end in zip(boundaries[::2], boundaries[1::2], strict=False)]
    clips, remainder_samples = pack_into_clips(intervals, clip_samples)
    indices = list_sample_indices(intervals)
    clip_starts = range(0, len(indices) - clip_samples + 1, clip_samples)
    assert [list_sample_indices(clip) for clip in clips] == [
        indices[start : start + clip_samples] for start in clip_starts
    ]
    assert remainder_samples == len(indices) % clip_samples


def test_zero_clip_length_gives_at_most_one_clip():
    intervals = [Interval(0, 5), Interval(9, 12)]
    assert pack_into_clips(intervals, 0) == ([intervals], 0)
    assert pack_into_clips([], 0) == ([], 0)
