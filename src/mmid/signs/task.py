"""One training step of a sign network: augmentation, the signer classifier and the weighted losses."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mmid.choices import SignRecipe
from mmid.signs.losses import compute_adversarial_loss, compute_transfer_loss, compute_triplet_loss
from mmid.signs.network import SignNetwork, build_mlp_classifier
from mmid.signs.recipes import Recipe
from mmid.training.augmentation import (
    adjust_lighting,
    apply_ferreira_augmentation,
    estimate_foreground_masks,
    replace_backgrounds,
    warp_images,
)
from mmid.training.trainer import TrainingTask

BACKGROUND_REPLACEMENT_PROBABILITY = 0.7
MASK_BATCH_SIZE = 256


class SignTrainingTask(TrainingTask):
    """A sign network with its data set, all of which stays on the training device.

    The attribute names `network` and `adversary` (the signer classifier) are tensor names in checkpoints.

    Args:
        images: uint8, shape (sample_count, channel_count, input_pixels, input_pixels).
        sign_indices: Shape (sample_count,).
        signer_indices: Shape (sample_count,). Only the values at `train_indices` are read.
        train_indices: The samples of the train split.
    """

    supports_cuda_graph = True

    def __init__(
        self,
        network: SignNetwork,
        recipe: Recipe,
        images: Tensor,
        sign_indices: Tensor,
        signer_indices: Tensor,
        train_indices: np.ndarray,
    ) -> None:
        super().__init__()
        self.network = network
        self.labels = sign_indices
        self._recipe = recipe
        self._images = images
        self._signer_indices = signer_indices
        self._signer_priors = signer_indices[train_indices].bincount() / len(train_indices)
        self.adversary: nn.Module | None = None
        if recipe.has_adversarial_loss:
            self.adversary = build_mlp_classifier(network.encoder.latent_dimension, len(self._signer_priors))
        if recipe.name is SignRecipe.DEFAULT:
            self._foreground_masks, has_plain_background = _estimate_uint8_masks(images)
            is_cluttered = ~has_plain_background[train_indices]
            self._cluttered_indices = torch.from_numpy(train_indices).to(images.device)[is_cluttered]
        self.to(images.device).to(memory_format=torch.channels_last)

    def get_parameter_groups(self) -> list[list[nn.Parameter]]:
        modules = [self.network] if self.adversary is None else [self.adversary, self.network]
        return [[parameter for parameter in module.parameters() if parameter.requires_grad] for module in modules]

    def forward(self, indices: Tensor) -> Tensor:
        logits: Tensor = self.network(self._images[indices] / 255)[0]
        return logits

    def iter_losses(self, indices: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the signer classifier's loss, then the network's: equations 1 and 9 of Ferreira et al. (2020)."""
        recipe = self._recipe
        sign_indices, signer_indices = self.labels[indices], self._signer_indices[indices]
        logits, feature_maps, latents = self.network(self._augment_batch(indices))
        loss = functional.cross_entropy(logits.float(), sign_indices, label_smoothing=recipe.label_smoothing)
        if self.adversary is not None:
            yield functional.cross_entropy(self.adversary(latents.detach()).float(), signer_indices), logits
            adversarial_loss = compute_adversarial_loss(self.adversary(latents), self._signer_priors)
            loss = loss + recipe.adversarial_weight * adversarial_loss
        if recipe.has_transfer_loss:
            for activations in (feature_maps, latents):
                transfer_loss = compute_transfer_loss(activations, signer_indices, len(self._signer_priors))
                loss = loss + recipe.transfer_weight * transfer_loss
        if recipe.has_triplet_loss:
            loss = loss + recipe.triplet_weight * compute_triplet_loss(latents, sign_indices)
        yield loss, logits

    def _augment_batch(self, indices: Tensor) -> Tensor:
        images = self._images[indices] / 255
        if self._recipe.name is SignRecipe.PAPER:
            return apply_ferreira_augmentation(images)
        if len(self._cluttered_indices):
            choices = torch.randint(len(self._cluttered_indices), indices.shape, device=indices.device)
            cluttered_images = self._images[self._cluttered_indices[choices]] / 255
            masks = self._foreground_masks[indices] / 255
            images = replace_backgrounds(images, masks, cluttered_images, BACKGROUND_REPLACEMENT_PROBABILITY)
        return adjust_lighting(warp_images(images))


def _estimate_uint8_masks(images: Tensor) -> tuple[Tensor, Tensor]:
    """Apply `estimate_foreground_masks` to uint8 images in batches, and scale the masks to uint8 to save memory."""
    masks, has_plain_background = [], []
    for batch in images.split(MASK_BATCH_SIZE):
        batch_masks, is_plain = estimate_foreground_masks(batch / 255)
        masks.append((batch_masks * 255).byte())
        has_plain_background.append(is_plain)
    return torch.cat(masks), torch.cat(has_plain_background)
