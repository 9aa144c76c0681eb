"""Inference with a backbone in torch, for fine-tuned models and for those without an ONNX file."""

from collections.abc import Sequence

import numpy as np
import torch

from mmid.models.spec import ModelSpec

CPU_BATCH_SIZE = 8
GPU_BATCH_SIZE = 128


class TorchEmbedder:
    """An `EmbeddingNetwork` that runs the spec's backbone."""

    def __init__(self, spec: ModelSpec, device: str) -> None:
        self._backbone = spec.build_backbone(pretrained=not spec.finetuned_weights)
        if spec.finetuned_weights:
            self._backbone.load_weights(spec.finetuned_weights.local_path)
        self._backbone.to(device).eval()
        self._device = device
        if spec.task == "voice":
            self._batch_size = 1  # clips differ in length, and padding would change their embeddings
        else:
            self._batch_size = CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE

    @torch.inference_mode()
    def embed(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        embeddings = []
        for start in range(0, len(inputs), self._batch_size):
            batch = np.stack(
                [self._backbone.prepare_input(array) for array in inputs[start : start + self._batch_size]]
            )
            embeddings.append(self._backbone(torch.from_numpy(batch).to(self._device)).cpu().numpy())
        return np.concatenate(embeddings)
