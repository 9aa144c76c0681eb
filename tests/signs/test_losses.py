"""Each loss is compared with a direct evaluation of its equation in Ferreira et al. (2020)."""

import math
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmid.signs.losses import compute_adversarial_loss, compute_transfer_loss, compute_triplet_loss

SEEDS = st.integers(0, 10**6)
BATCH_SIZES = st.integers(1, 9)
SIGNER_COUNTS = st.integers(1, 4)


@given(SEEDS, BATCH_SIZES, SIGNER_COUNTS)
def test_adversarial_loss_is_cross_entropy_against_priors(seed, batch_size, signer_count):
    rng = np.random.default_rng(seed)
    logits, priors = rng.normal(size=(batch_size, signer_count)), rng.dirichlet([1] * signer_count)
    posteriors = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    terms = [priors[signer] * math.log(posterior[signer]) for posterior in posteriors for signer in range(signer_count)]

    loss = compute_adversarial_loss(torch.from_numpy(logits), torch.from_numpy(priors))

    assert loss.item() == pytest.approx(-sum(terms) / batch_size, abs=1e-4)


@given(SEEDS, BATCH_SIZES, SIGNER_COUNTS)
def test_transfer_loss_is_mean_over_signer_pairs(seed, batch_size, signer_count):
    rng = np.random.default_rng(seed)
    activations, signers = rng.normal(size=(batch_size, 2, 3)), rng.integers(signer_count, size=batch_size)
    signer_means = [activations[signers == signer].mean(0) for signer in set(signers)]
    squared_distances = [((first - second) ** 2).sum() for first, second in permutations(signer_means, 2)]

    loss = compute_transfer_loss(torch.from_numpy(activations), torch.from_numpy(signers), signer_count)

    assert loss.item() == pytest.approx(np.mean(squared_distances or 0), abs=1e-4)


@given(SEEDS, BATCH_SIZES)
def test_triplet_loss_uses_hardest_pairs(seed, batch_size):
    rng = np.random.default_rng(seed)
    latents, signs = rng.normal(size=(batch_size, 6)), rng.integers(3, size=batch_size)
    hinge_losses = []
    for anchor, anchor_sign in zip(latents, signs, strict=True):
        distances = np.linalg.norm(latents - anchor, axis=1)
        hardest_positive = distances[signs == anchor_sign].max()
        hardest_negative = distances[signs != anchor_sign].min(initial=math.inf)
        hinge_losses.append(max(0, hardest_positive - hardest_negative + 1))

    loss = compute_triplet_loss(torch.from_numpy(latents), torch.from_numpy(signs))

    assert loss.item() == pytest.approx(np.mean(hinge_losses), abs=1e-4)
