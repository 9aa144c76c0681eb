"""Error analysis: the labels that each model confuses, the errors that fusion repairs, and signer leakage."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mmid.evaluation.metrics import LabeledPredictions
from mmid.evaluation.model_evaluation import ModelEvaluation
from mmid.manifest.segment import Segment

MIN_PROBE_SAMPLES_PER_SIGNER = 3
MAX_PROBE_FOLDS = 5


@dataclass(frozen=True)
class LabelErrors:
    """One model's results on the examples of one true label."""

    label: str
    example_count: int
    accuracy: float
    confusions: list[tuple[str, int]]  # each wrong prediction and its count, most frequent first; "" is no prediction


@dataclass(frozen=True)
class LabelComparison:
    """The models that misclassify a label, and the fused models that repair a single-modality error on it."""

    label: str
    wrong_in: list[str]
    repaired_by: list[str]


@dataclass(frozen=True)
class ProbeResult:
    accuracy: float
    chance_level: float  # the accuracy of always predicting the most frequent signer


def compute_label_errors(predictions: LabeledPredictions) -> list[LabelErrors]:
    """Return the results for each true label, lowest accuracy first."""
    prediction_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label, predicted in zip(predictions.y_true.tolist(), predictions.y_pred.tolist(), strict=True):
        prediction_counts[label][predicted] += 1
    results = []
    for label, counts in prediction_counts.items():
        confusions = [(predicted, count) for predicted, count in counts.most_common() if predicted != label]
        results.append(LabelErrors(label, counts.total(), counts[label] / counts.total(), confusions))
    return sorted(results, key=lambda result: (result.accuracy, result.label))


def compare_models(evaluations: Sequence[ModelEvaluation]) -> list[LabelComparison]:
    """Compare the models on each label that any of them misclassifies, as in Sandu (2020)."""
    wrong_labels, correct_labels = {}, {}
    fused_models = {evaluation.name for evaluation in evaluations if evaluation.is_fused}
    for evaluation in evaluations:
        model_name, predictions = evaluation.name, evaluation.predictions
        wrong_labels[model_name] = set(predictions.y_true[~predictions.is_correct].tolist())
        correct_labels[model_name] = set(predictions.y_true.tolist()) - wrong_labels[model_name]
    comparisons = []
    for label in sorted(set().union(*wrong_labels.values())):
        wrong_in = [name for name, labels in wrong_labels.items() if label in labels]
        repaired_by = []
        if any(name not in fused_models for name in wrong_in):
            repaired_by = [name for name, labels in correct_labels.items() if name in fused_models and label in labels]
        comparisons.append(LabelComparison(label, wrong_in, repaired_by))
    return comparisons


def count_removed_by_cleaning(segments: Iterable[Segment]) -> int | None:
    """Sum the `removed` column, which `clean` repeats on every row of a person's session in one modality.

    Returns:
        None if no segment has a count.
    """
    counts = {}
    for segment in segments:
        cell = segment.get_cell("removed")
        if cell.isdecimal():
            counts[segment.session_key] = int(cell)
    return sum(counts.values()) if counts else None


def probe_signer_identity(evaluation: ModelEvaluation) -> ProbeResult | None:
    """Cross-validate a linear classifier that predicts the signer from a sign model's latent vectors.

    Returns:
        None if there are no latent vectors, fewer than two signers, or too few samples of a signer.
    """
    if evaluation.latents is None:
        return None
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    signers = evaluation.get_signers()[evaluation.predictions.has_prediction]
    sample_counts = np.unique(signers, return_counts=True)[1]
    if len(sample_counts) < 2 or sample_counts.min() < MIN_PROBE_SAMPLES_PER_SIGNER:
        return None
    probe = make_pipeline(StandardScaler(), RidgeClassifierCV(np.geomspace(0.1, 1e4, 6)))
    folds = StratifiedKFold(min(MAX_PROBE_FOLDS, sample_counts.min()), shuffle=True, random_state=0)
    accuracy = cross_val_score(probe, evaluation.latents, signers, cv=folds).mean()
    return ProbeResult(float(accuracy), float(sample_counts.max() / sample_counts.sum()))
