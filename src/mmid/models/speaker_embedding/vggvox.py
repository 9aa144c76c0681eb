"""VGGVox as in Sandu (2020): Thin ResNet-34 and NetVLAD (Xie et al. 2019) on normalized spectrograms."""

from collections import OrderedDict

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn import functional

from mmid.errors import MmidError
from mmid.models.backbone import Backbone
from mmid.models.speaker_embedding.filterbanks import FFT_SAMPLES, HOP_SAMPLES, WINDOW_SAMPLES
from mmid.models.spec import ModelSpec

STEM_CHANNELS = 64
# For each stage: bottleneck channels, output channels, block count.
STAGES = ((48, 96, 2), (96, 128, 3), (128, 256, 3), (256, 512, 3))
DIMENSION = 512
CLUSTER_COUNT = 8


def _build_conv_block(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


# The attribute names of the modules below are the tensor names in stored models.
class _Bottleneck(nn.Module):
    def __init__(self, in_channels: int, bottleneck_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.steps = nn.Sequential(
            _build_conv_block(in_channels, bottleneck_channels, 1, stride),
            nn.ReLU(),
            _build_conv_block(bottleneck_channels, bottleneck_channels, 3),
            nn.ReLU(),
            _build_conv_block(bottleneck_channels, out_channels, 1),
        )
        needs_projection = in_channels != out_channels
        self.shortcut = _build_conv_block(in_channels, out_channels, 1, stride) if needs_projection else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.steps(features) + self.shortcut(features))


class _NetVlad(nn.Module):
    """Soft-assigns frame descriptors to clusters, and projects the clusters' normalized residual sums."""

    def __init__(self) -> None:
        super().__init__()
        self.pool = nn.MaxPool2d((3, 1), (2, 1))
        self.describe = nn.Conv2d(DIMENSION, DIMENSION, (7, 1))
        self.assign = nn.Conv2d(DIMENSION, CLUSTER_COUNT, (7, 1))
        self.centres = nn.Parameter(nn.init.orthogonal_(torch.empty(CLUSTER_COUNT, DIMENSION)))
        self.reduce = nn.Linear(CLUSTER_COUNT * DIMENSION, DIMENSION)
        self.norm = nn.BatchNorm1d(DIMENSION)

    def forward(self, features: Tensor) -> Tensor:
        features = self.pool(features)
        descriptors = self.describe(features).relu().flatten(2)  # (batch, dimension, frames)
        assignments = self.assign(features).flatten(2).softmax(1)  # (batch, clusters, frames)
        residuals = assignments @ descriptors.transpose(1, 2) - assignments.sum(2, keepdim=True) * self.centres
        embeddings: Tensor = self.norm(self.reduce(functional.normalize(residuals, dim=2).flatten(1)))
        return embeddings


class VggVox(Backbone):
    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        if pretrained:
            raise MmidError("vggvox has no published weights; use it through a model trained by `mmid train-voice`")
        super().__init__()
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        layers["stem"] = nn.Sequential(_build_conv_block(1, STEM_CHANNELS, 7), nn.ReLU(), nn.MaxPool2d(2))
        in_channels = STEM_CHANNELS
        for stage_number, (bottleneck_channels, out_channels, block_count) in enumerate(STAGES, 1):
            blocks = [_Bottleneck(in_channels, bottleneck_channels, out_channels, 1 if stage_number == 1 else 2)]
            blocks += [_Bottleneck(out_channels, bottleneck_channels, out_channels, 1) for _ in range(block_count - 1)]
            layers[f"stage{stage_number}"] = nn.Sequential(*blocks)
            in_channels = out_channels
        layers["vlad"] = _NetVlad()
        self.network = nn.Sequential(layers)

    def prepare_input(self, array: np.ndarray) -> np.ndarray:
        """Return the magnitude spectrogram, of shape (257, frame_count), with each frame standardized."""
        frames = sliding_window_view(array, WINDOW_SAMPLES)[::HOP_SAMPLES] * np.hamming(WINDOW_SAMPLES)
        magnitudes = np.abs(np.fft.rfft(frames, FFT_SAMPLES)).T
        return np.asarray((magnitudes - magnitudes.mean(0)) / (magnitudes.std(0) + 1e-5), np.float32)

    def normalize_batch(self, batch: Tensor) -> Tensor:
        return batch[:, None].contiguous(memory_format=torch.channels_last)

    def get_stages(self) -> list[nn.Module]:
        return list(self.network.children())
