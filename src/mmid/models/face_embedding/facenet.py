"""FaceNet's Inception-ResNet-v1 (Szegedy et al. 2016), with the layer names of its published PyTorch weights."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from mmid.models.downloads import get_weights_path
from mmid.models.face_embedding.base import FaceBackbone
from mmid.models.spec import ModelSpec

KernelSize = int | tuple[int, int]
BATCH_NORM_EPSILON = 1e-3


def _build_conv_block(
    in_channels: int, out_channels: int, kernel_size: KernelSize, stride: int = 1, *, is_padded: bool = True
) -> nn.Module:
    padding = "same" if is_padded and stride == 1 else "valid"
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    batch_norm = nn.BatchNorm2d(out_channels, eps=BATCH_NORM_EPSILON)
    return nn.Sequential(OrderedDict(conv=convolution, bn=batch_norm, relu=nn.ReLU()))


def _build_branch(in_channels: int, *layers: tuple[int, KernelSize], final_stride: int = 1) -> nn.Module:
    """Chain one convolution block for each (out_channels, kernel_size) in `layers`."""
    blocks = []
    for layer_number, (out_channels, kernel_size) in enumerate(layers, 1):
        stride = final_stride if layer_number == len(layers) else 1
        blocks.append(_build_conv_block(in_channels, out_channels, kernel_size, stride))
        in_channels = out_channels
    return nn.Sequential(*blocks) if len(blocks) > 1 else blocks[0]


class _InceptionBlock(nn.Module):
    """Parallel branches, concatenated along the channels."""

    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self._branches = branches
        for index, branch in enumerate(branches):
            self.add_module(f"branch{index}", branch)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self._branches], dim=1)


class _InceptionResidualBlock(_InceptionBlock):
    """A 1x1 branch, and for each list in `branch_kernels` a branch of a 1x1 convolution followed by those kernels."""

    def __init__(
        self,
        channels: int,
        branch_channels: int,
        branch_kernels: list[list[KernelSize]],
        residual_scale: float,
        *,
        has_relu: bool = True,
    ) -> None:
        branches = [
            _build_branch(channels, *[(branch_channels, kernel_size) for kernel_size in (1, *kernel_sizes)])
            for kernel_sizes in ([], *branch_kernels)
        ]
        super().__init__(*branches)
        self.conv2d = nn.Conv2d(branch_channels * len(branches), channels, 1)
        self._residual_scale = residual_scale
        self._has_relu = has_relu

    def forward(self, features: Tensor) -> Tensor:
        features = torch.add(features, self.conv2d(super().forward(features)), alpha=self._residual_scale)
        return features.relu() if self._has_relu else features


class FaceNet(FaceBackbone):
    input_pixels = 160
    pixel_std = (128 / 255,)

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        layers = OrderedDict(
            conv2d_1a=_build_conv_block(3, 32, 3, stride=2),
            conv2d_2a=_build_conv_block(32, 32, 3, is_padded=False),
            conv2d_2b=_build_conv_block(32, 64, 3),
            maxpool_3a=nn.MaxPool2d(3, 2),
            conv2d_3b=_build_conv_block(64, 80, 1),
            conv2d_4a=_build_conv_block(80, 192, 3, is_padded=False),
            conv2d_4b=_build_conv_block(192, 256, 3, stride=2),
            repeat_1=nn.Sequential(*[_InceptionResidualBlock(256, 32, [[3], [3, 3]], 0.17) for _ in range(5)]),
            mixed_6a=_InceptionBlock(
                _build_branch(256, (384, 3), final_stride=2),
                _build_branch(256, (192, 1), (192, 3), (256, 3), final_stride=2),
                nn.MaxPool2d(3, 2),
            ),
            repeat_2=nn.Sequential(*[_InceptionResidualBlock(896, 128, [[(1, 7), (7, 1)]], 0.1) for _ in range(10)]),
            mixed_7a=_InceptionBlock(
                _build_branch(896, (256, 1), (384, 3), final_stride=2),
                _build_branch(896, (256, 1), (256, 3), final_stride=2),
                _build_branch(896, (256, 1), (256, 3), (256, 3), final_stride=2),
                nn.MaxPool2d(3, 2),
            ),
            repeat_3=nn.Sequential(*[_InceptionResidualBlock(1792, 192, [[(1, 3), (3, 1)]], 0.2) for _ in range(5)]),
            block8=_InceptionResidualBlock(1792, 192, [[(1, 3), (3, 1)]], 1.0, has_relu=False),
            pool=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            last_linear=nn.Linear(1792, 512, bias=False),
            last_bn=nn.BatchNorm1d(512, eps=BATCH_NORM_EPSILON),
        )
        self.network = nn.Sequential(layers)
        if pretrained:
            self.load_weights(get_weights_path(spec))

    def get_stages(self) -> list[nn.Module]:
        *trunk, linear, batch_norm = self.network.children()
        return [*trunk, nn.Sequential(linear, batch_norm)]
