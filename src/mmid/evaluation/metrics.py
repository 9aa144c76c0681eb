"""Classification and verification metrics.

Labels are compared as text, so that a person who is not among the model's classes keeps their own label.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mmid.manifest.grouping import group_by

CALIBRATION_BIN_COUNT = 10
TOP_K = 5
# Fewer clusters than this give a poor estimate of the variance between them, so each is then split by label.
MIN_CLUSTER_COUNT = 5


@dataclass(frozen=True)
class LabeledPredictions:
    """Predictions with their ground truth. Each array has one entry per example.

    Attributes:
        y_true: True labels, as strings.
        y_pred: Predicted labels; the empty string where there is no prediction.
        true_indices: The column of the true label in `log_probs`; -1 if the label is not one of the model's
            classes or there is no prediction.
        log_probs: Shape (example_count, class_count).
        clusters: The session or signer. Errors within a cluster are correlated.
    """

    y_true: np.ndarray
    y_pred: np.ndarray
    true_indices: np.ndarray
    log_probs: np.ndarray
    clusters: np.ndarray

    @property
    def is_correct(self) -> np.ndarray:
        return np.asarray(self.y_true == self.y_pred)

    @property
    def has_prediction(self) -> np.ndarray:
        return np.asarray(self.y_pred != "")

    @property
    def confidences(self) -> np.ndarray:
        """The probability of each example's most probable class."""
        return np.asarray(np.exp(self.log_probs.max(1)))

    def select(self, selection: Sequence[int] | np.ndarray) -> "LabeledPredictions":
        """Return the examples at the given indices, or where a boolean mask is true."""
        rows = np.asarray(selection)
        return LabeledPredictions(
            self.y_true[rows], self.y_pred[rows], self.true_indices[rows], self.log_probs[rows], self.clusters[rows]
        )


@dataclass(frozen=True)
class ClassificationRates:
    """Accuracy, and the macro averages of precision, recall and F1 over labels."""

    accuracy: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Metrics:
    """Rates are from 0 to 1. A metric is None if no example defines it."""

    example_count: int
    rates: ClassificationRates
    accuracy_low: float  # the bounds of the 95 % confidence interval
    accuracy_high: float
    top5_accuracy: float
    loss: float | None  # mean cross-entropy in nats
    eer: float | None
    ece: float | None


@dataclass(frozen=True)
class GroupMetrics:
    group: str
    metrics: Metrics


@dataclass(frozen=True)
class DetCurve:
    """Detection error trade-off: both error rates at each threshold, in order of increasing threshold."""

    false_accept_rates: np.ndarray
    false_reject_rates: np.ndarray

    @property
    def eer(self) -> float:
        """Equal error rate."""
        return float(np.maximum(self.false_accept_rates, self.false_reject_rates).min())


@dataclass(frozen=True)
class CalibrationBin:
    """The predictions in one confidence range, with their mean confidence and their accuracy."""

    example_count: int
    confidence: float
    accuracy: float


def compute_metrics(predictions: LabeledPredictions) -> Metrics:
    example_count = len(predictions.y_true)
    in_set = predictions.select(predictions.true_indices >= 0)
    true_log_probs = in_set.log_probs[np.arange(len(in_set.true_indices)), in_set.true_indices]
    true_ranks = (in_set.log_probs > true_log_probs[:, None]).sum(1)
    accuracy_low, accuracy_high = compute_accuracy_interval(predictions)
    det_curve = compute_det_curve(predictions)
    return Metrics(
        example_count=example_count,
        rates=compute_classification_rates(predictions.y_true.tolist(), predictions.y_pred.tolist()),
        accuracy_low=accuracy_low,
        accuracy_high=accuracy_high,
        top5_accuracy=float((true_ranks < TOP_K).sum() / example_count),
        loss=float(abs(true_log_probs.mean())) if len(true_log_probs) else None,
        eer=det_curve.eer if det_curve else None,
        ece=compute_ece(compute_calibration_bins(predictions)),
    )


def compute_group_metrics(predictions: LabeledPredictions, groups: Sequence[str]) -> list[GroupMetrics]:
    """Compute the metrics of each distinct value of `groups`, which has one entry per example, in sorted order."""
    indices_by_group = group_by(range(len(groups)), lambda index: groups[index])
    return [
        GroupMetrics(group, compute_metrics(predictions.select(indices)))
        for group, indices in sorted(indices_by_group.items())
    ]


def compute_classification_rates(y_true: Sequence[str], y_pred: Sequence[str]) -> ClassificationRates:
    """An empty prediction counts as an error, but not as a label."""
    true_counts, predicted_counts = Counter(y_true), Counter(filter(None, y_pred))
    correct_counts = Counter(label for label, predicted in zip(y_true, y_pred, strict=True) if label == predicted)
    labels = true_counts.keys() | predicted_counts.keys()
    return ClassificationRates(
        accuracy=correct_counts.total() / len(y_true),
        precision=fmean(correct_counts[label] / max(predicted_counts[label], 1) for label in labels),
        recall=fmean(correct_counts[label] / max(true_counts[label], 1) for label in labels),
        f1=fmean(2 * correct_counts[label] / (true_counts[label] + predicted_counts[label]) for label in labels),
    )


def compute_accuracy_interval(predictions: LabeledPredictions) -> tuple[float, float]:
    """Compute the 95 % Wilson interval of the accuracy, at the sample size that clustering leaves effective."""
    from scipy.special import stdtrit  # slow to import, and the training curves do not need it

    cluster_indices = np.unique(predictions.clusters, return_inverse=True)[1]
    label_indices = np.unique(predictions.y_true, return_inverse=True)[1]
    example_count = len(label_indices)
    subcluster_indices = np.unique(cluster_indices * example_count + label_indices, return_inverse=True)[1]
    if cluster_indices.max() + 1 < MIN_CLUSTER_COUNT:
        cluster_indices = subcluster_indices
    cluster_count = cluster_indices.max() + 1
    if cluster_count < 2:
        return 0.0, 1.0

    accuracy = predictions.is_correct.mean()
    if accuracy in (0, 1):
        # The variance cannot be estimated, so all examples of one label in one cluster count as one.
        effective_count = subcluster_indices.max() + 1
    else:
        cluster_residuals = np.bincount(cluster_indices, predictions.is_correct - accuracy)
        variance = (cluster_residuals**2).sum() / example_count**2 * cluster_count / (cluster_count - 1)
        effective_count = min(example_count, accuracy * (1 - accuracy) / max(variance, 1e-12))

    correction = stdtrit(cluster_count - 1, 0.975) ** 2 / effective_count  # t squared over n
    center = accuracy + correction / 2
    half_width = (correction * (accuracy * (1 - accuracy) + correction / 4)) ** 0.5
    low, high = (center - half_width) / (1 + correction), (center + half_width) / (1 + correction)
    return float(max(0, low)), float(min(1, high))


def compute_det_curve(predictions: LabeledPredictions) -> DetCurve | None:
    """Score every predicted example against every class as a verification trial. None if no trial is genuine."""
    predicted = predictions.select(predictions.has_prediction)
    is_genuine = np.arange(predicted.log_probs.shape[1]) == predicted.true_indices[:, None]
    if not is_genuine.any():
        return None
    genuine_scores = np.sort(predicted.log_probs[is_genuine])
    impostor_scores = np.sort(predicted.log_probs[~is_genuine])
    # The false reject rate changes only at a genuine score, so thresholds on both sides of each give every corner.
    corners = np.sort(np.concatenate([genuine_scores, np.nextafter(genuine_scores, np.inf)]))
    thresholds = np.concatenate([[-np.inf], corners, [np.inf]])
    return DetCurve(
        false_accept_rates=1 - np.searchsorted(impostor_scores, thresholds) / len(impostor_scores),
        false_reject_rates=np.searchsorted(genuine_scores, thresholds) / len(genuine_scores),
    )


def compute_calibration_bins(predictions: LabeledPredictions) -> list[CalibrationBin]:
    """Group the predictions into confidence ranges of equal width, and return the ranges that are not empty."""
    predicted = predictions.select(predictions.has_prediction)
    confidences, is_correct = predicted.confidences, predicted.is_correct
    bin_indices = (confidences * CALIBRATION_BIN_COUNT).astype(int).clip(max=CALIBRATION_BIN_COUNT - 1)
    masks = [bin_indices == bin_index for bin_index in np.unique(bin_indices)]
    return [
        CalibrationBin(int(mask.sum()), float(confidences[mask].mean()), float(is_correct[mask].mean()))
        for mask in masks
    ]


def compute_ece(bins: Sequence[CalibrationBin]) -> float | None:
    """Compute the expected calibration error: the mean gap between confidence and accuracy, weighted by bin size."""
    if not bins:
        return None
    gaps = [abs(calibration_bin.confidence - calibration_bin.accuracy) for calibration_bin in bins]
    return float(np.average(gaps, weights=[calibration_bin.example_count for calibration_bin in bins]))
