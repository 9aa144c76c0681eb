"""A closed-set softmax classifier on the embeddings of a frozen backbone.

With few samples per person, a randomly initialized softmax overfits. The embeddings are therefore whitened by their
within-class covariance, and the weights start at the class centroids. Gradient descent then only has to separate the
classes that are easily confused.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mmid.embedding.vectors import compute_centroids, l2_normalize
from mmid.training.history import EpochMetrics, TrainingHistory
from mmid.training.softmax import compute_log_softmax, compute_loss_and_accuracy

# Candidate weights of the isotropic term in the regularized within-class covariance. The first is the default.
SHRINKAGE_CANDIDATES = (0.6, 0.9, 0.3)
NUISANCE_COVARIANCE_WEIGHT = 0.5
TRAINING_LOGIT_SCALE = 10.0
LOGIT_SCALE_CANDIDATES = np.geomspace(1, 100, 25)
LEARNING_RATE = 1.0


@dataclass(frozen=True)
class LabeledEmbeddings:
    embeddings: np.ndarray  # (sample_count, dimension), L2-normalized
    labels: np.ndarray  # (sample_count,), class indices

    def select(self, mask: np.ndarray) -> "LabeledEmbeddings":
        return LabeledEmbeddings(self.embeddings[mask], self.labels[mask])

    def compute_unit_centroids(self) -> np.ndarray:
        """Compute the L2-normalized mean of each class, shape (class_count, dimension)."""
        return l2_normalize(compute_centroids(self.embeddings, self.labels))


@dataclass(frozen=True)
class Classifier:
    mean: np.ndarray  # (dimension,)
    projection: np.ndarray  # (dimension, dimension), the whitening transform
    weight: np.ndarray  # (class_count, dimension), including the calibrated logit scale

    def compute_logits(self, embeddings: np.ndarray) -> np.ndarray:
        """Map embeddings of shape (sample_count, dimension) to logits of shape (sample_count, class_count)."""
        return np.asarray(_apply_whitening(embeddings, self.mean, self.projection) @ self.weight.T)

    def select_classes(self, class_indices: list[int]) -> "Classifier":
        return replace(self, weight=self.weight[class_indices])


def fit_classifier(
    train: LabeledEmbeddings, val: LabeledEmbeddings, epochs: int, nuisance_shifts: np.ndarray | None = None
) -> tuple[Classifier, TrainingHistory]:
    """Fit the whitening transform and the softmax weights.

    Args:
        train: At least one sample of every class.
        val: Selects the shrinkage, the epoch and the logit scale. If it is empty, they keep their defaults.
        epochs: The number of full-batch gradient steps.
        nuisance_shifts: Further within-class displacements to suppress, shape (shift_count, dimension).
    """
    residuals = train.embeddings - compute_centroids(train.embeddings, train.labels)[train.labels]
    covariance = residuals.T @ residuals / len(residuals)
    if nuisance_shifts is not None and len(nuisance_shifts):
        covariance += NUISANCE_COVARIANCE_WEIGHT * nuisance_shifts.T @ nuisance_shifts / len(nuisance_shifts)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance.astype(np.float64))
    eigenvalues = eigenvalues.clip(0) + 1e-9
    # The mean of the classes, not of the samples: centering on a dominant class would leave it only noise.
    mean = train.compute_unit_centroids().mean(0)

    def compute_projection(shrinkage: float) -> np.ndarray:
        variances = (1 - shrinkage) * eigenvalues / eigenvalues.mean() + shrinkage
        return np.asarray(eigenvectors / np.sqrt(variances), np.float32)

    def project(samples: LabeledEmbeddings, projection: np.ndarray) -> LabeledEmbeddings:
        return LabeledEmbeddings(_apply_whitening(samples.embeddings, mean, projection), samples.labels)

    def compute_val_loss(projection: np.ndarray) -> float:
        centroids = project(train, projection).compute_unit_centroids()
        _, loss = _calibrate_logit_scale(project(val, projection).embeddings @ centroids.T, val.labels)
        return loss

    best_projection = min(map(compute_projection, SHRINKAGE_CANDIDATES), key=compute_val_loss)
    weight, history = fit_softmax(project(train, best_projection), project(val, best_projection), epochs)
    return Classifier(mean, best_projection, weight), history


def fit_softmax(train: LabeledEmbeddings, val: LabeledEmbeddings, epochs: int) -> tuple[np.ndarray, TrainingHistory]:
    """Fit a cosine softmax by full-batch gradient descent from the class centroids.

    Returns:
        The calibrated weights, shape (class_count, dimension), and the history. The weights are those of the last
        epoch with the lowest validation loss, compared at the precision of the history.
    """
    weight = train.compute_unit_centroids()
    scale, _ = _calibrate_logit_scale(val.embeddings @ weight.T, val.labels)
    # Every class has the same total weight, whatever its sample count.
    sample_weights = (1 / np.bincount(train.labels)[train.labels, None]).astype(np.float32)
    epoch_metrics = []
    best_loss, best_epoch, best_weight = math.inf, 0, weight
    for epoch in range(epochs + 1):
        cosines = train.embeddings @ weight.T
        metrics = measure_epoch(epoch, scale * cosines, train.labels, scale * val.embeddings @ weight.T, val.labels)
        epoch_metrics.append(metrics)
        val_loss = metrics.val_loss or 0.0
        if val_loss <= best_loss:
            best_loss, best_epoch, best_weight = val_loss, epoch, weight
        logit_gradients = np.exp(compute_log_softmax(TRAINING_LOGIT_SCALE * cosines))
        logit_gradients[np.arange(len(logit_gradients)), train.labels] -= 1
        weight = l2_normalize(weight - LEARNING_RATE * (logit_gradients * sample_weights).T @ train.embeddings)
    scale, _ = _calibrate_logit_scale(val.embeddings @ best_weight.T, val.labels)
    return scale * best_weight, TrainingHistory(epoch_metrics, best_epoch)


def measure_epoch(
    epoch: int, train_logits: np.ndarray, train_labels: np.ndarray, val_logits: np.ndarray, val_labels: np.ndarray
) -> EpochMetrics:
    """Compute both splits' metrics from logits of shape (sample_count, class_count). `val` may be empty."""
    val_metrics = compute_loss_and_accuracy(val_logits, val_labels) if len(val_labels) else None
    return EpochMetrics.from_measurements(epoch, compute_loss_and_accuracy(train_logits, train_labels), val_metrics)


def _apply_whitening(embeddings: np.ndarray, mean: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return l2_normalize((embeddings - mean) @ projection)


def _calibrate_logit_scale(cosines: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the inverse temperature that minimizes the cross-entropy of `cosines`, and that loss."""
    if not len(labels):
        return TRAINING_LOGIT_SCALE, 0.0
    # A few correct predictions do not justify certainty, so the targets are smoothed by Laplace's rule.
    smoothing = 1 / (len(labels) + 2)

    def compute_loss(scale: float) -> float:
        log_probs = compute_log_softmax(scale * cosines)
        return float(-(1 - smoothing) * log_probs[np.arange(len(labels)), labels].mean() - smoothing * log_probs.mean())

    best_loss, best_scale = min((compute_loss(scale), scale) for scale in LOGIT_SCALE_CANDIDATES.tolist())
    return best_scale, best_loss
