import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.embedding.vectors import l2_normalize
from mmid.recognition.classifier import LabeledEmbeddings
from mmid.recognition.gallery import Gallery, GalleryThresholds, enroll_identities

DIMENSION = 16


def sample_embeddings(seed, noise_scale, identity_count=4):
    labels = np.arange(identity_count).repeat(8)
    noise = np.random.default_rng(seed).normal(scale=noise_scale, size=(len(labels), DIMENSION))
    return LabeledEmbeddings(l2_normalize(np.eye(DIMENSION)[labels] + noise).astype(np.float32), labels)


def test_scores_are_zero_at_the_threshold_and_scaled_by_the_median_separation():
    gallery = Gallery(np.eye(2), GalleryThresholds(impostor_median=0.1, acceptance=0.6, genuine_median=0.9))
    assert gallery.compute_scores(np.array([[0.6, 0.8]]))[0] == pytest.approx([0, 0.25])


def test_gallery_accepts_enrolled_identities_and_rejects_others():
    gallery = enroll_identities(sample_embeddings(0, 0.08), sample_embeddings(1, 0.08))
    probes = sample_embeddings(2, 0.08, identity_count=6)
    is_accepted = gallery.compute_scores(probes.embeddings) > 0
    assert (is_accepted == (probes.labels[:, None] == np.arange(4))).all()


@given(seed=st.integers(0, 1000), noise_scale=st.floats(0.01, 0.3))
def test_acceptance_threshold_stays_between_half_and_three_fifths_of_the_separation(seed, noise_scale):
    gallery = enroll_identities(sample_embeddings(seed, noise_scale), sample_embeddings(seed + 1, noise_scale))
    impostor_median, acceptance, genuine_median = gallery.thresholds
    assert 0.499 < (acceptance - impostor_median) / (genuine_median - impostor_median) < 0.601


def test_gallery_is_calibrated_on_train_samples_without_validation_samples():
    train = sample_embeddings(0, 0.1)
    assert (
        enroll_identities(train, train.select(train.labels < 0)).thresholds
        == enroll_identities(train, train).thresholds
    )
