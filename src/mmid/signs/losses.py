"""The auxiliary losses of Ferreira et al. (2020).

Every intermediate tensor has a fixed shape, so a training step never synchronizes with its device.
"""

import torch
from torch import Tensor
from torch.nn import functional

TRIPLET_MARGIN = 1.0


def compute_adversarial_loss(signer_logits: Tensor, signer_priors: Tensor) -> Tensor:
    """Compute the cross-entropy between the signer posteriors and the signer priors (equation 4).

    Args:
        signer_logits: Shape (batch_size, signer_count).
        signer_priors: Each signer's fraction of the training samples, shape (signer_count,). Uniform if the
            training set is balanced.
    """
    return -(functional.log_softmax(signer_logits.float(), 1) * signer_priors).sum(1).mean()


def compute_transfer_loss(activations: Tensor, signer_indices: Tensor, signer_count: int) -> Tensor:
    """Compute the squared distance between the signers' mean activations (equations 6 and 7).

    As in the authors' code, the result is the mean over the pairs of signers in the batch.

    Args:
        activations: Shape (batch_size, ...).
        signer_indices: Shape (batch_size,), with values below `signer_count`.
        signer_count: Number of training signers, including those absent from the batch.
    """
    with torch.autocast("cuda" if activations.is_cuda else "cpu", enabled=False):
        membership = (torch.arange(signer_count, device=signer_indices.device)[:, None] == signer_indices).float()
        sample_counts = membership.sum(1, keepdim=True)
        is_present = (sample_counts > 0).float()
        signer_means = membership / sample_counts.clamp(min=1) @ activations.flatten(1).float()
        centroid = signer_means.sum(0) / is_present.sum()
        # For n signers, the squared distances over all ordered pairs sum to 2n times those from the centroid.
        return 2 * ((signer_means - centroid).square() * is_present).sum() / (is_present.sum() - 1).clamp(min=1)


def compute_triplet_loss(latents: Tensor, sign_indices: Tensor) -> Tensor:
    """Compute the batch-hard triplet loss (the second term of equation 10).

    As in the authors' code, the loss is hinged and the Euclidean distances are not squared.

    Args:
        latents: Shape (batch_size, latent_dimension).
        sign_indices: Shape (batch_size,).
    """
    latents = latents.float()
    distances = (latents[:, None] - latents).square().sum(2).clamp(min=1e-12).sqrt()
    is_positive = sign_indices[:, None] == sign_indices
    hardest_positive = (distances * is_positive).amax(1)
    hardest_negative = distances.masked_fill(is_positive, 1e9).amin(1)
    return (hardest_positive - hardest_negative + TRIPLET_MARGIN).relu().mean()
