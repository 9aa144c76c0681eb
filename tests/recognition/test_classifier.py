import numpy as np
import pytest

from mmid.embedding.vectors import l2_normalize
from mmid.recognition.classifier import LabeledEmbeddings, fit_classifier, fit_softmax

CLASS_COUNT, DIMENSION = 4, 12
NO_SAMPLES = LabeledEmbeddings(np.zeros((0, DIMENSION), np.float32), np.zeros(0, int))


def sample_embeddings(seed, noise_scale, samples_per_class=10):
    """Class k is centered on axis k. `noise_scale` is the noise's standard deviation, for all axes or for each."""
    labels = np.arange(CLASS_COUNT).repeat(samples_per_class)
    noise = np.random.default_rng(seed).normal(size=(len(labels), DIMENSION)) * noise_scale
    return LabeledEmbeddings(l2_normalize(np.eye(DIMENSION)[labels] + noise).astype(np.float32), labels)


def compute_accuracy(logits, samples):
    return (logits.argmax(1) == samples.labels).mean()


def test_whitening_beats_nearest_centroid_under_anisotropic_noise():
    noise_scale = np.array([0.1] * (DIMENSION - 1) + [6])
    train, val, test = (sample_embeddings(seed, noise_scale) for seed in range(3))
    classifier, _ = fit_classifier(train, val, epochs=10)
    baseline = compute_accuracy(test.embeddings @ train.compute_unit_centroids().T, test)
    assert compute_accuracy(classifier.compute_logits(test.embeddings), test) > baseline + 0.2


def test_nuisance_shifts_attenuate_their_direction():
    train, val = sample_embeddings(0, 0.1), sample_embeddings(1, 0.1)
    direction = np.eye(DIMENSION, dtype=np.float32)[-1:]
    plain, _ = fit_classifier(train, val, epochs=0)
    robust, _ = fit_classifier(train, val, epochs=0, nuisance_shifts=direction)
    assert np.linalg.norm(direction @ robust.projection) < 0.6 * np.linalg.norm(direction @ plain.projection)


def test_softmax_keeps_the_epoch_with_the_lowest_validation_loss():
    _, history = fit_softmax(sample_embeddings(0, 0.6), sample_embeddings(1, 0.6), epochs=20)
    assert [metrics.epoch for metrics in history.epochs] == list(range(21))
    assert history.best_metrics.val_loss == min(metrics.val_loss for metrics in history.epochs)


def test_softmax_keeps_the_last_epoch_when_validation_losses_round_to_the_same_value():
    samples = sample_embeddings(0, 0.0)
    val = LabeledEmbeddings(np.eye(DIMENSION, dtype=np.float32)[-1:], np.zeros(1, int))
    _, history = fit_softmax(samples, val, epochs=5)
    assert len({metrics.val_loss for metrics in history.epochs}) == 1
    assert history.best_epoch == 5


def test_softmax_without_validation_samples_keeps_the_last_epoch_and_the_default_scale():
    weight, history = fit_softmax(sample_embeddings(0, 0.3), NO_SAMPLES, epochs=3)
    assert (history.best_epoch, history.best_metrics.val_accuracy) == (3, None)
    assert np.linalg.norm(weight, axis=1) == pytest.approx([10] * CLASS_COUNT)
