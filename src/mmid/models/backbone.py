"""The base class of the networks that torch can fine-tune."""

from os import PathLike

import numpy as np
import torch
from torch import Tensor, nn

from mmid.errors import UsageError
from mmid.models.torch_weights import load_state_dict, read_state_dict

NORMALIZATION_LAYERS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)


class Backbone(nn.Module):
    """An embedding network with its preprocessing. Subclasses are constructed as `Subclass(spec, pretrained)`.

    Attributes:
        network: The layers. Its state dict has the publisher's keys, and is what a model directory stores.
    """

    network: nn.Module

    def prepare_input(self, array: np.ndarray) -> np.ndarray:
        """Convert an aligned crop to uint8 (channels, height, width), or a waveform to float32 (bins, frames)."""
        raise NotImplementedError

    def normalize_batch(self, batch: Tensor) -> Tensor:
        """Convert a float batch of prepared inputs, with images in [0, 1], to the input of the first stage."""
        return batch

    def get_stages(self) -> list[nn.Module]:
        """Return modules whose composition is the network. Training runs the leading frozen stages only once."""
        return [self.network]

    def get_blocks(self) -> list[list[nn.Parameter]]:
        """Return the parameter groups that `--unfreeze N` counts, from input to output."""
        blocks = [list(stage.parameters()) for stage in self.get_stages()]
        return [block for block in blocks if block]

    def get_normalization_parameters(self) -> list[nn.Parameter]:
        layers = [layer for layer in self.modules() if isinstance(layer, NORMALIZATION_LAYERS)]
        return [parameter for layer in layers for parameter in layer.parameters()]

    def add_head(self) -> None:
        """Add the new layers, if any, that fine-tuning inserts before the classifier."""

    def load_weights(self, path: str | PathLike[str]) -> None:
        load_state_dict(self.network, read_state_dict(path), path)

    def unfreeze(self, selection: str, model_name: str) -> None:
        """Make the selected parameters trainable and freeze the rest.

        Args:
            selection: "none", "bn", "all", or the number of final blocks.
            model_name: The name to use in error messages.
        """
        blocks = self.get_blocks()
        normalization_parameters = self.get_normalization_parameters()
        block_count = len(blocks) if selection == "all" else int(selection) if selection.isdecimal() else 0
        if block_count > len(blocks) or (selection == "bn" and not normalization_parameters):
            suffix = "" if normalization_parameters else " and no batch norm"
            raise UsageError(f"--unfreeze {selection}: {model_name} has {len(blocks)} blocks{suffix}")
        self.requires_grad_(False)
        for block in [normalization_parameters] if selection == "bn" else blocks[len(blocks) - block_count :]:
            for parameter in block:
                parameter.requires_grad_()

    def forward(self, batch: Tensor) -> Tensor:
        """Map stacked results of `prepare_input` to embeddings of shape (batch_size, dimension)."""
        features = self.normalize_batch(to_float(batch))
        for stage in self.get_stages():
            features = stage(features)
        return features


def to_float(batch: Tensor) -> Tensor:
    """Convert prepared inputs to float32, scaling uint8 images to [0, 1]."""
    return batch / 255 if batch.dtype == torch.uint8 else batch.float()
