"""Replay of a training step as a CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_STEP_COUNT = 3  # warm-up steps before the capture


class CudaGraphStep:
    """Captures a training step once and then launches it as one graph.

    A small network's step is bound by kernel launches. A batch of another size, such as the last, runs eagerly.
    """

    def __init__(self, run_step: Callable[[Tensor], None], batch_size: int, device: torch.device) -> None:
        self._run_step = run_step
        self._call_count = 0
        self._static_indices = torch.zeros(batch_size, dtype=torch.long, device=device)
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream(device)

    def __call__(self, indices: Tensor) -> None:
        if len(indices) != len(self._static_indices):
            self._run_step(indices)
            return
        self._call_count += 1
        self._static_indices.copy_(indices)
        with torch.cuda.device(indices.device):
            if self._call_count <= EAGER_STEP_COUNT:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self._run_step(self._static_indices)
                torch.cuda.current_stream().wait_stream(self._stream)
                return
            if self._call_count == EAGER_STEP_COUNT + 1:
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._run_step(self._static_indices)
            self._graph.replay()
