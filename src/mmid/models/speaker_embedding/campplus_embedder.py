"""Inference with the published CAM++: in onnxruntime on the CPU, without torch, and in torch on other devices."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mmid.errors import MmidError
from mmid.models.downloads import get_weights_path
from mmid.models.embedding_network import EmbeddingNetwork
from mmid.models.onnx_cache import open_derived_session
from mmid.models.speaker_embedding.filterbanks import compute_filterbanks, compute_normalized_filterbanks, count_frames
from mmid.models.spec import ModelSpec

EXPORT_VERSION = 2  # part of the cached file's name: increment it when the module or its export changes
EXPORT_MODULE = "mmid.models.speaker_embedding.campplus_export"
MAX_BATCH_FRAMES = 24_000  # including padding


class CamPlusPlusEmbedder:
    def __init__(self, spec: ModelSpec, device: str) -> None:
        self._network: EmbeddingNetwork = _OnnxEmbedder(spec) if device == "cpu" else BatchedEmbedder(spec, device)

    def embed(self, waveforms: Sequence[np.ndarray]) -> np.ndarray:
        return self._network.embed(waveforms)


class _OnnxEmbedder:
    """Embeds one clip at a time, since one clip's activations already fill a core's cache."""

    def __init__(self, spec: ModelSpec) -> None:
        weights_path = get_weights_path(spec)
        filename = f"{weights_path.stem}.{EXPORT_VERSION}.onnx"
        self._session = open_derived_session(filename, partial(_export_in_subprocess, weights_path), "cpu")

    def embed(self, waveforms: Sequence[np.ndarray]) -> np.ndarray:
        embeddings = []
        for waveform in waveforms:
            features = compute_normalized_filterbanks(np.asarray(waveform, np.float32))
            embeddings.append(self._session.run(np.ascontiguousarray(features)[None])[0])
        return np.concatenate(embeddings)


def _export_in_subprocess(weights_path: Path, output_path: Path) -> None:
    """Keep torch's memory, and the exporter's warnings and global state, out of this process and its threads."""
    process = subprocess.run(
        [sys.executable, "-P", "-m", EXPORT_MODULE, weights_path, output_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if process.returncode:
        error_lines = process.stderr.strip().splitlines()
        cause = error_lines[-1] if process.returncode > 0 and error_lines else f"exit status {process.returncode}"
        raise MmidError(f"cannot export {weights_path} to ONNX in the model cache: {cause}")


class BatchedEmbedder:
    """Computes the filterbanks and the network on the device, in padded batches of clips of similar length."""

    def __init__(self, spec: ModelSpec, device: str) -> None:
        self._network = spec.build_backbone(pretrained=True).network.to(device).eval().requires_grad_(False)
        self._device = device

    def embed(self, waveforms: Sequence[np.ndarray]) -> np.ndarray:
        embeddings_by_index: dict[int, np.ndarray] = {}
        pending_indices = sorted(range(len(waveforms)), key=lambda index: -len(waveforms[index]))
        while pending_indices:
            batch_size = max(1, MAX_BATCH_FRAMES // count_frames(len(waveforms[pending_indices[0]])))
            batch_indices, pending_indices = pending_indices[:batch_size], pending_indices[batch_size:]
            embeddings = self._embed_batch([waveforms[index] for index in batch_indices])
            embeddings_by_index.update(zip(batch_indices, embeddings, strict=True))
        return np.array([embeddings_by_index[index] for index in range(len(waveforms))])

    def _embed_batch(self, waveforms: list[np.ndarray]) -> np.ndarray:
        """Embed `waveforms`, of which the first is the longest."""
        import torch

        samples = np.array([np.pad(waveform, (0, len(waveforms[0]) - len(waveform))) for waveform in waveforms], "f4")
        frame_counts = torch.tensor([count_frames(len(waveform)) for waveform in waveforms])
        features = compute_filterbanks(torch.tensor(samples, device=self._device), torch).transpose(1, 2)
        mask = (torch.arange(features.shape[2]) < frame_counts[:, None, None]).to(features)
        means = (features * mask).sum(2, keepdim=True) / mask.sum(2, keepdim=True)
        embeddings: np.ndarray = self._network((features - means) * mask, frame_counts).cpu().numpy()
        return embeddings
