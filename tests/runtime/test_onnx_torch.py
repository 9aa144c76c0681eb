from pathlib import Path

import numpy as np
import pytest

from mmid.models.face_detection.yunet import write_dynamic_size_model
from mmid.models.vad.silero import locate_silero_model
from mmid.runtime.onnx_session import OnnxSession
from mmid.runtime.onnx_torch import TorchSession
from support.shared_data import MODELS_DIRECTORY

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_torch_matches_onnxruntime(path, *input_shapes):
    inputs = [np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32) for shape in input_shapes]
    expected_outputs = OnnxSession(path, "cpu").run(*inputs)
    for output, expected_output in zip(TorchSession(path, "cpu").run(*inputs), expected_outputs, strict=True):
        np.testing.assert_allclose(output, expected_output, rtol=0, atol=1e-3, strict=True)


def test_silero_in_torch_matches_onnxruntime():
    assert_torch_matches_onnxruntime(locate_silero_model(), (40, 576), (1, 1, 128), (1, 1, 128))


def test_yunet_in_torch_matches_onnxruntime(shared_data):
    write_dynamic_size_model(MODELS_DIRECTORY / "face_detection_yunet_2023mar.onnx", Path("yunet.onnx"))
    assert_torch_matches_onnxruntime(Path("yunet.onnx"), (1, 3, 192, 320))


def test_arcface_in_torch_matches_onnxruntime(shared_data):
    assert_torch_matches_onnxruntime(MODELS_DIRECTORY / "mobilefacenet.onnx", (3, 3, 112, 112))
