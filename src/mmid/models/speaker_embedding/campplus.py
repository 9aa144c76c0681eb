"""CAM++ (Wang et al. 2023), with the tensor names of the 3D-Speaker checkpoint.

This one module is fine-tuned, runs on GPUs, and is exported to ONNX for the CPU. It differs from the publisher's in
three ways, none of which changes an embedding:

- Batch norms always use their stored statistics, and are folded into the preceding layer where there is one.
- After the 2-D front end, activations are packed: shape (row_count, channels), with one row per time step of each
  clip. Padding is never computed, and almost every layer is one matrix product, which onnxruntime runs faster than a
  1-D convolution.
- Clips of different lengths can share a batch.
"""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmid.models.backbone import Backbone
from mmid.models.downloads import get_weights_path
from mmid.models.speaker_embedding.filterbanks import MEL_BIN_COUNT, compute_normalized_filterbanks
from mmid.models.spec import ModelSpec

FRONT_END_CHANNELS = 32
BOTTLENECK_CHANNELS = 128
GROWTH_RATE = 32  # channels that each dense layer adds
DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layer count and dilation
DIMENSION = 192
SEGMENT_STEPS = 100  # length of the segments that context-aware masking pools over
MIN_VARIANCE = 1e-12

_BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d


@dataclass(frozen=True)
class _PackedLayout:
    """Indices and averaging matrices that relate the packed rows to their clips and segments."""

    padded_indices: Tensor  # (row_count,): position in the flattened (clip, padded step) grid
    clip_indices: Tensor  # (row_count,)
    segment_indices: Tensor  # (row_count,)
    tap_indices: dict[int, Tensor]  # by dilation, (row_count * 3,): the rows under a kernel; row_count means padding
    mean_weights: Tensor  # (clip_count, row_count)
    variance_weights: Tensor  # (clip_count, row_count), with Bessel's correction
    context_weights: Tensor  # (segment_count, row_count): the segment's mean plus its clip's mean

    @classmethod
    def from_frame_counts(cls, frame_counts: Tensor, device: torch.device) -> "_PackedLayout":
        """Build the layout of clips with `frame_counts` frames, a CPU tensor. A time step is two frames."""
        step_counts = (frame_counts + 1) // 2
        max_steps: Any = step_counts.max()  # stays a tensor, so that the exported graph accepts any length
        clips, steps = torch.nonzero(torch.arange(max_steps) < step_counts[:, None]).unbind(1)
        is_segment_start = steps % SEGMENT_STEPS == 0
        segments = is_segment_start.long().cumsum(0) - 1
        in_clip = (torch.arange(frame_counts.shape[0])[:, None] == clips).double()
        in_segment = (segments[is_segment_start][:, None] == segments).double()
        mean_weights = in_clip / step_counts[:, None]
        context_weights = in_segment / in_segment.sum(1, keepdim=True) + mean_weights[clips[is_segment_start]]

        row_count = steps.shape[0]
        tap_indices = {}
        for dilation in sorted({dilation for _, dilation in DENSE_BLOCKS}):
            offsets = torch.tensor([-dilation, 0, dilation])
            tap_steps = steps[:, None] + offsets
            is_inside_clip = (tap_steps >= 0) & (tap_steps < step_counts[clips][:, None])
            tap_rows = torch.arange(row_count)[:, None] + offsets
            tap_indices[dilation] = torch.where(is_inside_clip, tap_rows, row_count).flatten().to(device)
        return cls(
            padded_indices=(clips * max_steps + steps).to(device),
            clip_indices=clips.to(device),
            segment_indices=segments.to(device),
            tap_indices=tap_indices,
            mean_weights=mean_weights.float().to(device),
            variance_weights=(in_clip / (step_counts[:, None] - 1)).float().to(device),
            context_weights=context_weights.float().to(device),
        )


def _compute_affine(batch_norm: _BatchNorm) -> tuple[Tensor, Tensor]:
    """Return the per-channel scale and shift that equal the batch norm with its stored statistics."""
    assert batch_norm.running_var is not None and batch_norm.running_mean is not None
    scale = (batch_norm.running_var + batch_norm.eps) ** -0.5
    if not batch_norm.affine:
        return scale, -batch_norm.running_mean * scale
    scale = batch_norm.weight * scale
    return scale, batch_norm.bias - batch_norm.running_mean * scale


def _fold_batch_norm(convolution: nn.Conv1d | nn.Conv2d, batch_norm: _BatchNorm) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of a convolution without bias that is followed by the batch norm."""
    scale, shift = _compute_affine(batch_norm)
    return (convolution.weight.transpose(0, -1) * scale).transpose(0, -1), shift


def _apply_conv2d(feature_maps: Tensor, convolution: Any, batch_norm: Any) -> Tensor:
    weight, bias = _fold_batch_norm(convolution, batch_norm)
    feature_maps = feature_maps.contiguous(memory_format=torch.channels_last)
    return torch.conv2d(feature_maps, weight, bias, convolution.stride, convolution.padding)


def _apply_pointwise(rows: Tensor, convolution: nn.Conv1d, batch_norm: _BatchNorm | None = None) -> Tensor:
    """Apply a convolution with kernel size 1, and then the batch norm if given, as one matrix product."""
    weight, bias = _fold_batch_norm(convolution, batch_norm) if batch_norm else (convolution.weight, convolution.bias)
    matrix = weight[:, :, 0].T
    return rows @ matrix if bias is None else torch.addmm(bias, rows, matrix)


def _apply_masked_relu(feature_maps: Tensor, mask: Tensor | None) -> Tensor:
    """Keep the padding at zero, so that the next convolution gives each clip the result that it would get alone."""
    return feature_maps.relu() if mask is None else feature_maps.relu() * mask


def _build_conv2d(in_channels: int, kernel_size: int, frequency_stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, FRONT_END_CHANNELS, kernel_size, (frequency_stride, 1), kernel_size // 2, bias=False)


class _ResidualBlock(nn.Module):
    def __init__(self, frequency_stride: int) -> None:
        super().__init__()
        self.conv1 = _build_conv2d(FRONT_END_CHANNELS, 3, frequency_stride)
        self.bn1 = nn.BatchNorm2d(FRONT_END_CHANNELS)
        self.conv2 = _build_conv2d(FRONT_END_CHANNELS, 3)
        self.bn2 = nn.BatchNorm2d(FRONT_END_CHANNELS)
        self.shortcut = nn.ModuleList()
        if frequency_stride > 1:
            self.shortcut.append(_build_conv2d(FRONT_END_CHANNELS, 1, frequency_stride))
            self.shortcut.append(nn.BatchNorm2d(FRONT_END_CHANNELS))

    def forward(self, feature_maps: Tensor, mask: Tensor | None) -> Tensor:
        hidden = _apply_masked_relu(_apply_conv2d(feature_maps, self.conv1, self.bn1), mask)
        shortcut = _apply_conv2d(feature_maps, *self.shortcut) if self.shortcut else feature_maps
        return _apply_masked_relu(_apply_conv2d(hidden, self.conv2, self.bn2) + shortcut, mask)


class _FrontEnd(nn.Module):
    """Maps (clip_count, 1, 80, frame_count) to (clip_count, FRONT_END_CHANNELS, 10, frame_count)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = _build_conv2d(1, 3)
        self.bn1 = nn.BatchNorm2d(FRONT_END_CHANNELS)
        self.layer1 = nn.ModuleList([_ResidualBlock(frequency_stride=2), _ResidualBlock(frequency_stride=1)])
        self.layer2 = nn.ModuleList([_ResidualBlock(frequency_stride=2), _ResidualBlock(frequency_stride=1)])
        self.conv2 = _build_conv2d(FRONT_END_CHANNELS, 3, frequency_stride=2)
        self.bn2 = nn.BatchNorm2d(FRONT_END_CHANNELS)

    def forward(self, feature_maps: Tensor, mask: Tensor | None) -> Tensor:
        feature_maps = _apply_masked_relu(_apply_conv2d(feature_maps, self.conv1, self.bn1), mask)
        for block in (*self.layer1, *self.layer2):
            feature_maps = block(feature_maps, mask)
        return _apply_masked_relu(_apply_conv2d(feature_maps, self.conv2, self.bn2), mask)


class _BatchNormRelu(nn.Module):
    def __init__(self, channels: int, *, affine: bool = True) -> None:
        super().__init__()
        self.batchnorm = nn.BatchNorm1d(channels, affine=affine)

    def forward(self, rows: Tensor) -> Tensor:
        scale, shift = _compute_affine(self.batchnorm)
        return (rows * scale + shift).relu()


class _InputTdnn(nn.Module):
    """Convolves along time with stride 2, with each (channel, frequency) pair as an input, and packs the result."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Conv1d(FRONT_END_CHANNELS * MEL_BIN_COUNT // 8, BOTTLENECK_CHANNELS, 5, bias=False)
        self.nonlinear = _BatchNormRelu(BOTTLENECK_CHANNELS)

    def forward(self, feature_maps: Tensor, layout: _PackedLayout) -> Tensor:
        weight, bias = _fold_batch_norm(self.linear, self.nonlinear.batchnorm)
        weight = weight.reshape(BOTTLENECK_CHANNELS, FRONT_END_CHANNELS, -1, 5)
        feature_maps = feature_maps.contiguous(memory_format=torch.channels_last)
        steps = torch.conv2d(feature_maps, weight, bias, stride=(1, 2), padding=(0, 2)).relu()
        return steps.permute(0, 2, 3, 1).reshape(-1, BOTTLENECK_CHANNELS).index_select(0, layout.padded_indices)


class _ContextAwareMasking(nn.Module):
    """A dilated convolution along time, gated by the means of the enclosing segment and clip."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.linear_local = nn.Conv1d(BOTTLENECK_CHANNELS, GROWTH_RATE, 3, dilation=dilation, bias=False)
        self.linear1 = nn.Conv1d(BOTTLENECK_CHANNELS, BOTTLENECK_CHANNELS // 2, 1)
        self.linear2 = nn.Conv1d(BOTTLENECK_CHANNELS // 2, GROWTH_RATE, 1)

    def forward(self, rows: Tensor, layout: _PackedLayout) -> Tensor:
        contexts = _apply_pointwise(layout.context_weights @ rows, self.linear1).relu()
        gates = _apply_pointwise(contexts, self.linear2).sigmoid()

        padded_rows = torch.cat([rows, torch.zeros(1, BOTTLENECK_CHANNELS, device=rows.device)])
        taps = padded_rows.index_select(0, layout.tap_indices[self.linear_local.dilation[0]])
        kernel = self.linear_local.weight.transpose(0, 2).reshape(3 * BOTTLENECK_CHANNELS, GROWTH_RATE)
        return (taps.reshape(-1, 3 * BOTTLENECK_CHANNELS) @ kernel) * gates.index_select(0, layout.segment_indices)


class _DenseLayer(nn.Module):
    """Appends GROWTH_RATE channels to its input."""

    def __init__(self, in_channels: int, dilation: int) -> None:
        super().__init__()
        self.nonlinear1 = _BatchNormRelu(in_channels)
        self.linear1 = nn.Conv1d(in_channels, BOTTLENECK_CHANNELS, 1, bias=False)
        self.nonlinear2 = _BatchNormRelu(BOTTLENECK_CHANNELS)
        self.cam_layer = _ContextAwareMasking(dilation)

    def forward(self, rows: Tensor, layout: _PackedLayout) -> Tensor:
        hidden = _apply_pointwise(self.nonlinear1(rows), self.linear1, self.nonlinear2.batchnorm).relu()
        return torch.cat([rows, self.cam_layer(hidden, layout)], dim=1)


class _Transition(nn.Module):
    """Halves the channels."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.nonlinear = _BatchNormRelu(in_channels)
        self.linear = nn.Conv1d(in_channels, in_channels // 2, 1, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        return _apply_pointwise(self.nonlinear(rows), self.linear)


class _PooledProjection(nn.Module):
    """Projects each clip's mean and standard deviation over time to its embedding."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.linear = nn.Conv1d(2 * in_channels, DIMENSION, 1, bias=False)
        self.nonlinear = _BatchNormRelu(DIMENSION, affine=False)  # its ReLU is not applied

    def forward(self, rows: Tensor, layout: _PackedLayout) -> Tensor:
        means = layout.mean_weights @ rows
        residuals = rows - means.index_select(0, layout.clip_indices)
        deviations = (layout.variance_weights @ (residuals * residuals)).clamp(min=MIN_VARIANCE).sqrt()
        return _apply_pointwise(torch.cat([means, deviations], dim=1), self.linear, self.nonlinear.batchnorm)


class CamPlusPlus(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = _FrontEnd()
        self.xvector = nn.ModuleDict({"tdnn": _InputTdnn()})
        channels = BOTTLENECK_CHANNELS
        for block_number, (layer_count, dilation) in enumerate(DENSE_BLOCKS, 1):
            layers = OrderedDict()
            for layer_number in range(1, layer_count + 1):
                layers[f"tdnnd{layer_number}"] = _DenseLayer(channels, dilation)
                channels += GROWTH_RATE
            self.xvector[f"block{block_number}"] = nn.ModuleDict(layers)
            self.xvector[f"transit{block_number}"] = _Transition(channels)
            channels //= 2
        self.xvector["dense"] = _PooledProjection(channels)
        self.xvector["out_nonlinear"] = _BatchNormRelu(channels)

    def forward(self, features: Tensor, frame_counts: Tensor | None = None) -> Tensor:
        """Compute embeddings of shape (clip_count, DIMENSION).

        Args:
            features: Mean-normalized filterbanks of shape (clip_count, MEL_BIN_COUNT, frame_count), zero-padded to
                the longest clip.
            frame_counts: Shape (clip_count,), on the CPU: each clip's length. None if no clip is padded.
        """
        mask = None
        if frame_counts is None:
            frame_counts = torch.full(features.shape[:1], features.shape[2])
        else:
            mask = (torch.arange(features.shape[2]) < frame_counts[:, None, None, None]).to(features)
        layout = _PackedLayout.from_frame_counts(frame_counts, features.device)
        # bfloat16 is too coarse for log filterbanks.
        with torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):
            rows = self.xvector["tdnn"](self.head(features[:, None], mask), layout)
            for block_number in range(1, len(DENSE_BLOCKS) + 1):
                for layer in self.xvector[f"block{block_number}"].children():
                    rows = layer(rows, layout)
                rows = self.xvector[f"transit{block_number}"](rows)
            embeddings: Tensor = self.xvector["dense"](self.xvector["out_nonlinear"](rows), layout)
        return embeddings


class CamPlusPlusBackbone(Backbone):
    network: CamPlusPlus

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        # Loaded weights always replace the initial ones, so initialization must not advance the training seed.
        with torch.random.fork_rng(devices=[]):
            self.network = CamPlusPlus()
        if pretrained:
            self.load_weights(get_weights_path(spec))

    def prepare_input(self, array: np.ndarray) -> np.ndarray:
        return compute_normalized_filterbanks(array)

    def get_blocks(self) -> list[list[nn.Parameter]]:
        """Return the front end, the input TDNN, each dense block with its transition, and the output layers."""
        xvector = self.network.xvector
        blocks: list[list[nn.Module]] = [[self.network.head], [xvector["tdnn"]]]
        for block_number in range(1, len(DENSE_BLOCKS) + 1):
            blocks.append([xvector[f"block{block_number}"], xvector[f"transit{block_number}"]])
        blocks.append([xvector["dense"], xvector["out_nonlinear"]])
        return [[parameter for module in block for parameter in module.parameters()] for block in blocks]
