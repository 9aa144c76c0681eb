"""CAM++ (Wang et al. 2023) layer by layer in torch: the speed baseline, and an independent check of the embeddings."""

import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mmid.models.speaker_embedding.filterbanks import compute_filterbanks

DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layer count and dilation
SEGMENT_FRAMES = 100


class ReferenceCamPlusPlus:
    def __init__(self) -> None:
        self.state_dict = torch.load(Path(os.environ["MMID_MODELS"], "campplus_cn_en_common.pt"), weights_only=True)

    @torch.inference_mode()
    def embed(self, samples: np.ndarray) -> np.ndarray:
        """Map 16 kHz audio of shape (sample_count,) to an unnormalized embedding of shape (192,)."""
        filterbanks = compute_filterbanks(torch.from_numpy(samples), torch)
        features = (filterbanks - filterbanks.mean(0)).T[None, None]
        features = self._normalize(self._apply_conv(features, "head.conv1"), "head.bn1").relu_()
        for stage in (1, 2):
            features = self._apply_residual_block(features, f"head.layer{stage}.0", stride=2)
            features = self._apply_residual_block(features, f"head.layer{stage}.1", stride=1)
        features = self._normalize(self._apply_conv(features, "head.conv2", (2, 1)), "head.bn2").relu_().flatten(1, 2)
        features = self._apply_conv(features, "xvector.tdnn.linear", 2)
        features = self._normalize(features, "xvector.tdnn.nonlinear.batchnorm").relu_()
        for block, (layer_count, dilation) in enumerate(DENSE_BLOCKS, 1):
            for layer in range(1, layer_count + 1):
                layer_output = self._apply_dense_layer(features, f"xvector.block{block}.tdnnd{layer}", dilation)
                features = torch.cat([features, layer_output], 1)
            features = self._normalize(features, f"xvector.transit{block}.nonlinear.batchnorm").relu_()
            features = self._apply_conv(features, f"xvector.transit{block}.linear")
        features = self._normalize(features, "xvector.out_nonlinear.batchnorm").relu_()
        statistics = torch.cat([features.mean(2), features.std(2)], 1)[..., None]
        embedding = self._apply_conv(statistics, "xvector.dense.linear")
        return self._normalize(embedding, "xvector.dense.nonlinear.batchnorm").flatten().numpy()

    def _normalize(self, features: Tensor, prefix: str) -> Tensor:
        tensors = (self.state_dict.get(f"{prefix}.{key}") for key in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(features, *tensors)

    def _apply_conv(
        self, features: Tensor, prefix: str, stride: int | tuple[int, int] = 1, dilation: int = 1
    ) -> Tensor:
        weight, bias = self.state_dict[f"{prefix}.weight"], self.state_dict.get(f"{prefix}.bias")
        convolve = functional.conv2d if weight.dim() == 4 else functional.conv1d
        return convolve(features, weight, bias, stride, weight.shape[-1] // 2 * dilation, dilation)

    def _apply_residual_block(self, features: Tensor, prefix: str, stride: int) -> Tensor:
        hidden = self._normalize(self._apply_conv(features, f"{prefix}.conv1", (stride, 1)), f"{prefix}.bn1").relu_()
        shortcut = features
        if stride > 1:
            shortcut = self._apply_conv(features, f"{prefix}.shortcut.0", (stride, 1))
            shortcut = self._normalize(shortcut, f"{prefix}.shortcut.1")
        return self._normalize(self._apply_conv(hidden, f"{prefix}.conv2"), f"{prefix}.bn2").add_(shortcut).relu_()

    def _apply_dense_layer(self, features: Tensor, prefix: str, dilation: int) -> Tensor:
        """Apply a D-TDNN layer with context-aware masking to shape (1, channel_count, frame_count)."""
        features = self._normalize(features, f"{prefix}.nonlinear1.batchnorm").relu_()
        features = self._apply_conv(features, f"{prefix}.linear1")
        features = self._normalize(features, f"{prefix}.nonlinear2.batchnorm").relu_()
        segment_means = functional.avg_pool1d(features, SEGMENT_FRAMES, ceil_mode=True)
        segment_means = segment_means.repeat_interleave(SEGMENT_FRAMES, 2)[..., : features.shape[2]]
        context = features.mean(2, keepdim=True) + segment_means
        hidden = self._apply_conv(context, f"{prefix}.cam_layer.linear1").relu_()
        mask = self._apply_conv(hidden, f"{prefix}.cam_layer.linear2").sigmoid_()
        return self._apply_conv(features, f"{prefix}.cam_layer.linear_local", dilation=dilation) * mask
