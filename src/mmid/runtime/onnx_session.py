"""Inference with an ONNX file: in onnxruntime on the CPU, and in torch on other devices."""

from pathlib import Path

import numpy as np
import onnxruntime

from mmid.errors import MmidError

_LOG_ERRORS_ONLY = 3


class OnnxSession:
    """A thread-safe session for one ONNX file.

    Attributes:
        input_shape: The declared shape of the first input. A dynamic axis is a string or None.
    """

    def __init__(self, path: Path, device: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # the worker threads already fill the cores
        options.log_severity_level = _LOG_ERRORS_ONLY
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise MmidError(f"{path} is not a usable ONNX model: {error}") from None
        self._input_names = [node.name for node in self._session.get_inputs()]
        self.input_shape: list[int | str | None] = self._session.get_inputs()[0].shape
        self._torch_session = None
        if device != "cpu":
            from mmid.runtime.onnx_torch import TorchSession

            self._torch_session = TorchSession(path, device)

    def run(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return all outputs. Inputs and outputs are in the order that the file declares."""
        if self._torch_session:
            return self._torch_session.run(*inputs)
        return list(self._session.run(None, dict(zip(self._input_names, inputs, strict=True))))
