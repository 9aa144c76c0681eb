import numpy as np
import pytest
import torch

from mmid.models.registry import MODELS
from mmid.models.vad.base import FRAME_SAMPLES
from support.media import SAMPLE_RATE, make_silence, make_speech


def test_sequence_model_matches_the_publishers_streaming_model():
    thread_count = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(thread_count)  # the import sets it to 1

    samples = np.concatenate([make_silence(1), make_speech()])[: 150 * FRAME_SAMPLES]
    streaming_model = load_silero_vad(onnx=True)
    frames = torch.from_numpy(samples).reshape(-1, FRAME_SAMPLES)
    expected = [streaming_model(frame, SAMPLE_RATE).item() for frame in frames]
    probabilities = MODELS["silero"].load("cpu").compute_speech_probabilities(np.split(samples, 3))
    assert probabilities == pytest.approx(expected, abs=1e-3)
