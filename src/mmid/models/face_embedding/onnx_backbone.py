"""Fine-tuning of a face network in an ONNX file."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from mmid.models.downloads import get_weights_path
from mmid.models.face_embedding.arcface import ArcFace
from mmid.models.face_embedding.base import FaceBackbone
from mmid.models.face_embedding.crop import FACE_PIXELS, remove_margin
from mmid.models.spec import ModelSpec
from mmid.runtime.onnx_torch import convert_onnx_model

BLOCK_COUNT = 8  # an ONNX file declares no blocks, so its layers are divided into this many equal groups


class OnnxFaceBackbone(FaceBackbone):
    """Always starts from the file's weights, whatever `pretrained` is: the file also defines the architecture."""

    input_pixels = FACE_PIXELS

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        onnx_network: ArcFace = replace(spec, finetuned_weights=None).load("cpu")
        self.pixel_mean = [onnx_network.pixel_mean / 255]
        self.pixel_std = [onnx_network.pixel_scale / 255]
        self._is_channels_last = onnx_network.is_channels_last
        graph = convert_onnx_model(get_weights_path(spec), "cpu")
        self.network = _BatchAdapter(graph, onnx_network.fixed_batch_size)

    def prepare_input(self, array: np.ndarray) -> np.ndarray:
        return remove_margin(array).transpose(2, 0, 1)

    def normalize_batch(self, batch: Tensor) -> Tensor:
        faces = super().normalize_batch(batch).contiguous()
        return faces.permute(0, 2, 3, 1) if self._is_channels_last else faces

    def get_blocks(self) -> list[list[nn.Parameter]]:
        layers = [list(module.parameters(recurse=False)) for module in self.modules()]
        layers = [parameters for parameters in layers if parameters]
        index_groups = np.array_split(np.arange(len(layers)), min(BLOCK_COUNT, len(layers) or 1))
        return [[parameter for index in indices for parameter in layers[index]] for indices in index_groups]


class _BatchAdapter(nn.Module):
    """Accepts any batch size even if the file fixes one, and keeps the batch-norm statistics frozen."""

    def __init__(self, graph: nn.Module, fixed_batch_size: int) -> None:
        super().__init__()
        self.graph = graph
        self._fixed_batch_size = fixed_batch_size

    def forward(self, faces: Tensor) -> Tensor:
        self.graph.eval()
        face_count = len(faces)
        batch_size = self._fixed_batch_size or face_count
        padded_faces = faces[torch.arange(face_count + -face_count % batch_size) % face_count]
        embeddings = []
        for batch in padded_faces.split(batch_size):
            outputs = self.graph(batch)
            embeddings.append((outputs if isinstance(outputs, Tensor) else outputs[0]).flatten(1))
        return torch.cat(embeddings)[:face_count]
