"""The encoders and classifiers of sign recognition.

The attribute names of these modules are the tensor names in weights.safetensors and in checkpoints. Do not rename them.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from mmid.models.timm_models import create_timm_model, get_timm_blocks
from mmid.signs.recipes import FERREIRA_ENCODER
from mmid.training.augmentation import zoom_images

FERREIRA_FILTER_COUNTS = (32, 64, 128)
HIDDEN_DIMENSION = 128
DROPOUT_PROBABILITY = 0.5
INFERENCE_BATCH_SIZE = 32
TEST_TIME_VIEW_SCALES = (1.0, 0.88, 1.12)  # with a timm encoder, the logits are averaged over these views


class FerreiraEncoder(nn.Module):
    """Three pairs of convolutions and a dense layer (Ferreira et al., 2020).

    As in the authors' code, the first convolution of each pair has the stride.
    """

    def __init__(self, channel_count: int, input_pixels: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        feature_map_size = input_pixels
        for input_channels, output_channels in pairwise((channel_count, *FERREIRA_FILTER_COUNTS)):
            self.convolutions.append(nn.Conv2d(input_channels, output_channels, 3, stride=2, padding=1))
            self.convolutions.append(nn.ReLU())
            self.convolutions.append(nn.Conv2d(output_channels, output_channels, 3, padding=1))
            self.convolutions.append(nn.ReLU())
            feature_map_size = (feature_map_size + 1) // 2
        self.dense = nn.Linear(FERREIRA_FILTER_COUNTS[-1] * feature_map_size**2, HIDDEN_DIMENSION)
        self.latent_dimension = HIDDEN_DIMENSION

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last feature maps and the latent vectors."""
        feature_maps = self.convolutions(images * 2 - 1)
        return feature_maps, self.dense(feature_maps.flatten(1)).relu()


class TimmEncoder(nn.Module):
    """A timm network without its classifier, with the input normalization that it was trained with."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, input_pixels: int, *, pretrained: bool) -> None:
        super().__init__()
        self.network = create_timm_model(name, pretrained=pretrained, input_pixels=input_pixels)
        self.register_buffer("mean", torch.tensor(self.network.pretrained_cfg["mean"]).view(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(self.network.pretrained_cfg["std"]).view(-1, 1, 1))
        self.latent_dimension = self.network.head_hidden_size
        if pretrained:
            # The stem's edge filters transfer unchanged, and their gradients are expensive.
            for parameter in get_timm_blocks(self.network)[0]:
                parameter.requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last feature maps and the latent vectors."""
        feature_maps = self.network.forward_features((images - self.mean) / self.deviation)
        return feature_maps, self.network.forward_head(feature_maps)


def build_mlp_classifier(input_dimension: int, class_count: int) -> nn.Sequential:
    """Build the three-layer classifier that Ferreira et al. (2020) use for both signs and signers."""
    return nn.Sequential(
        nn.Linear(input_dimension, HIDDEN_DIMENSION),
        nn.ReLU(),
        nn.Dropout(DROPOUT_PROBABILITY),
        nn.Linear(HIDDEN_DIMENSION, HIDDEN_DIMENSION),
        nn.ReLU(),
        nn.Dropout(DROPOUT_PROBABILITY),
        nn.Linear(HIDDEN_DIMENSION, class_count),
    )


class SignNetwork(nn.Module):
    """The encoder and the sign classifier (`signs`): the parts that are saved after training."""

    encoder: FerreiraEncoder | TimmEncoder
    signs: nn.Module

    def __init__(
        self, encoder_name: str, channel_count: int, input_pixels: int, sign_count: int, *, pretrained: bool = False
    ) -> None:
        super().__init__()
        if encoder_name == FERREIRA_ENCODER:
            self.encoder = FerreiraEncoder(channel_count, input_pixels)
            self.signs = build_mlp_classifier(self.encoder.latent_dimension, sign_count)
            self._view_scales: tuple[float, ...] = (1.0,)
        else:
            self.encoder = TimmEncoder(encoder_name, input_pixels, pretrained=pretrained)
            self.signs = nn.Linear(self.encoder.latent_dimension, sign_count)
            self._view_scales = TEST_TIME_VIEW_SCALES

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Classify images with values in [0, 1] and shape (batch_size, channel_count, input_pixels, input_pixels).

        Returns:
            The logits, shape (batch_size, sign_count); the encoder's last feature maps; and the latent vectors,
            shape (batch_size, latent_dimension).
        """
        feature_maps, latents = self.encoder(images.contiguous(memory_format=torch.channels_last))
        return self.signs(latents), feature_maps, latents

    @torch.no_grad()
    def predict(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Switch to eval mode and classify `images` with test-time augmentation.

        Args:
            images: uint8, shape (image_count, channel_count, input_pixels, input_pixels).

        Returns:
            The mean logits over the views, shape (image_count, sign_count), and the latent vectors of the unscaled
            view, shape (image_count, latent_dimension).
        """
        self.eval()
        device = next(self.parameters()).device
        logits, latents = [], []
        for batch in torch.from_numpy(images).split(INFERENCE_BATCH_SIZE):
            outputs = [self(zoom_images(batch.to(device) / 255, view_scale)) for view_scale in self._view_scales]
            view_logits, _, view_latents = zip(*outputs, strict=True)
            logits.append(torch.stack(view_logits).mean(0))
            latents.append(view_latents[0])
        return torch.cat(logits).cpu().numpy(), torch.cat(latents).cpu().numpy()
