import numpy as np
import pytest

from mmid.dataset.cleaning.calibration import calibrate_scores
from support.embedding_sets import DIMENSION, make_embedding_set

LABELS = np.arange(20).repeat(10)


def calibrate(labels, identities, noise):
    embedding_set = make_embedding_set(labels, identities, noise=noise)
    return calibrate_scores(embedding_set.embeddings, embedding_set.labels, seed=0)


def test_estimates_are_robust_to_label_noise():
    identities = np.where(np.arange(len(LABELS)) % 5 == 0, (LABELS + 1) % 20, LABELS)
    calibration = calibrate(LABELS, identities, noise=0.6)
    assert calibration.impostor_median == pytest.approx(0, abs=0.02)
    assert calibration.impostor_deviation == pytest.approx(DIMENSION**-0.5, abs=0.02)
    assert calibration.genuine_median == pytest.approx(1 / (1 + 0.6**2), abs=0.03)
    assert not calibration.is_weak


def test_overlapping_distributions_are_weak():
    assert calibrate(LABELS, LABELS, noise=3).is_weak


def test_calibration_without_genuine_pairs_is_weak():
    assert calibrate(range(5), range(5), noise=0.6).is_weak
