import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.manifest.interval import Interval
from mmid.media import SAMPLE_RATE
from mmid.media.audio import downmix_to_mono, read_audio, split_into_blocks, write_wav
from mmid.media.recording import open_recording

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 20 * SAMPLE_RATE).astype(np.float32)


@pytest.mark.parametrize(("start", "end"), [(0, math.inf), (1.25, 18.5), (19, 25)])
def test_read_audio_is_sample_accurate(tmp_path, start, end):
    assert write_wav(tmp_path / "a.wav", [NOISE[:100], NOISE[100:]]) == len(NOISE)
    with open_recording(str(tmp_path / "a.wav")) as recording:
        samples = np.concatenate(list(read_audio(recording, Interval(start, end))))
    expected = NOISE[round(start * SAMPLE_RATE) : round(min(end, 20) * SAMPLE_RATE)]
    np.testing.assert_allclose(samples, expected, atol=2**-14)


@pytest.mark.parametrize("channel_gains", [(1,), (1, 1), (1, -1), (0, 1), (0, 0, 1, 0.001, 0, 0)])
def test_downmix_ignores_silent_channels_and_inverted_polarity(channel_gains):
    np.testing.assert_allclose(downmix_to_mono(np.outer(channel_gains, NOISE[:1000])), NOISE[:1000], atol=1e-6)


def test_downmix_replaces_non_finite_samples():
    assert downmix_to_mono(np.array([[0.5, np.nan, np.inf]])).tolist() == [0.5, 0, 0]


@given(st.lists(st.integers(0, 30), max_size=8), st.integers(1, 20))
def test_split_into_blocks_preserves_samples(input_lengths, block_samples):
    samples = np.arange(sum(input_lengths), dtype=np.float32)
    blocks = split_into_blocks(np.split(samples, np.cumsum(input_lengths, dtype=int)), block_samples)
    expected = [samples[start : start + block_samples].tolist() for start in range(0, len(samples), block_samples)]
    assert [block.tolist() for block in blocks] == expected
