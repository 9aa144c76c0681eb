"""Silero VAD, run on sequences of frames with the ONNX file from the silero-vad wheel."""

from collections.abc import Iterable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmid.manifest.hashing import compute_sha256
from mmid.models.onnx_cache import open_derived_session
from mmid.models.spec import ModelSpec
from mmid.models.vad.base import FRAME_SAMPLES
from mmid.runtime.onnx_session import OnnxSession

CONTEXT_SAMPLES = 64  # of the previous frame, prepended to each frame
LSTM_STATE_SHAPE = (1, 1, 128)


def locate_silero_model() -> Path:
    """Return the path of the ONNX file without importing silero_vad, which would import torch."""
    return Path(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")))


class SileroVad:
    def __init__(self, spec: ModelSpec, device: str) -> None:
        model_path = locate_silero_model()
        if device == "cpu":
            filename = f"silero.{compute_sha256(model_path)[:16]}.onnx"
            self._session = open_derived_session(filename, partial(_write_conv2d_model, model_path), device)
        else:
            self._session = OnnxSession(model_path, device)

    def compute_speech_probabilities(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        hidden_state = cell_state = np.zeros(LSTM_STATE_SHAPE, np.float32)
        context = np.zeros(CONTEXT_SAMPLES, np.float32)
        probabilities = [np.zeros(0, np.float32)]
        for block in blocks:
            windows = sliding_window_view(np.concatenate([context, block]), CONTEXT_SAMPLES + FRAME_SAMPLES)
            frames = np.ascontiguousarray(windows[::FRAME_SAMPLES])
            block_probabilities, hidden_state, cell_state = self._session.run(frames, hidden_state, cell_state)
            probabilities.append(block_probabilities)
            context = block[-CONTEXT_SAMPLES:]
        return np.concatenate(probabilities)


def _write_conv2d_model(source_path: Path, output_path: Path) -> None:
    """Copy the ONNX file with each 1-D convolution rewritten as a 2-D one whose width axis is the frames.

    onnxruntime runs a batched 1-D convolution as one tiny matrix product per frame, and the 2-D form as one in all.
    """
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load(source_path)
    initializers = {initializer.name: initializer for initializer in model.graph.initializer}
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(1, np.int64), "batch_axis"))
    nodes = []
    for node in model.graph.node:
        if node.op_type != "Conv":
            nodes.append(node)
            continue
        initializers[node.input[1]].dims.append(1)
        attributes = {attribute.name: list(attribute.ints) for attribute in node.attribute}
        leading_pad, trailing_pad = attributes["pads"]
        conv2d_attributes: dict[str, Any] = {
            "strides": [*attributes["strides"], 1],
            "dilations": [*attributes["dilations"], 1],
            "pads": [leading_pad, 0, trailing_pad, 0],
        }
        transposed, unsqueezed, convolved, squeezed = [f"{node.name} {step}" for step in range(4)]
        nodes += [
            helper.make_node("Transpose", node.input[:1], [transposed], perm=[1, 2, 0]),
            helper.make_node("Unsqueeze", [transposed, "batch_axis"], [unsqueezed]),
            helper.make_node("Conv", [unsqueezed, *node.input[1:]], [convolved], **conv2d_attributes),
            helper.make_node("Squeeze", [convolved, "batch_axis"], [squeezed]),
            helper.make_node("Transpose", [squeezed], node.output, perm=[2, 0, 1]),
        ]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    onnx.save(model, output_path)
