import numpy as np
import pytest
import torch

from mmid.models.speaker_embedding.filterbanks import MEL_BIN_COUNT, compute_filterbanks, count_frames


@pytest.mark.parametrize(("sample_count", "frame_count"), [(400, 1), (559, 1), (560, 2), (16_000, 98)])
def test_torch_batch_matches_numpy(sample_count, frame_count):
    samples = np.random.default_rng(0).uniform(-1, 1, (2, sample_count)).astype(np.float32)
    filterbanks = compute_filterbanks(torch.tensor(samples), torch).numpy()
    assert count_frames(sample_count) == frame_count
    assert filterbanks.shape == (2, frame_count, MEL_BIN_COUNT)
    assert filterbanks[1] == pytest.approx(compute_filterbanks(samples[1]), abs=1e-2)
