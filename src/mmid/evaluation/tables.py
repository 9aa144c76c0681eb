"""The result tables of `mmid eval`."""

from collections.abc import Sequence

from mmid.evaluation.error_analysis import LabelComparison, LabelErrors, compute_label_errors
from mmid.evaluation.model_evaluation import ModelEvaluation
from mmid.manifest.table import Table
from mmid.manifest.text import format_metric

METRICS_COLUMNS = (
    "model",
    "group",
    "n",
    "accuracy",
    "precision",
    "recall",
    "f1",
    "loss",
    "accuracy_low",
    "accuracy_high",
    "top5",
    "eer",
    "ece",
)
NO_PREDICTION = "nothing"  # stands for the predicted label of an example that was not usable


def format_metrics_table(evaluations: Sequence[ModelEvaluation]) -> Table:
    rows = []
    for evaluation in evaluations:
        for group in evaluation.metrics:
            metrics = group.metrics
            values = {
                "accuracy": metrics.rates.accuracy,
                "precision": metrics.rates.precision,
                "recall": metrics.rates.recall,
                "f1": metrics.rates.f1,
                "loss": metrics.loss,
                "accuracy_low": metrics.accuracy_low,
                "accuracy_high": metrics.accuracy_high,
                "top5": metrics.top5_accuracy,
                "eer": metrics.eer,
                "ece": metrics.ece,
            }
            cells = {column: format_metric(value) for column, value in values.items()}
            rows.append({"model": evaluation.name, "group": group.group, "n": str(metrics.example_count), **cells})
    return Table(list(METRICS_COLUMNS), rows)


def format_label_errors_table(evaluations: Sequence[ModelEvaluation], label_column: str) -> Table:
    rows = [
        {
            "model": evaluation.name,
            label_column: errors.label,
            "n": str(errors.example_count),
            "accuracy": format_metric(errors.accuracy),
            "taken_for": format_confusions(errors),
        }
        for evaluation in evaluations
        for errors in compute_label_errors(evaluation.predictions)
    ]
    return Table(["model", label_column, "n", "accuracy", "taken_for"], rows)


def format_comparison_table(comparisons: Sequence[LabelComparison], label_column: str) -> Table:
    rows = [
        {
            label_column: comparison.label,
            "wrong_in": "; ".join(comparison.wrong_in),
            "repaired_by": "; ".join(comparison.repaired_by),
        }
        for comparison in comparisons
    ]
    return Table([label_column, "wrong_in", "repaired_by"], rows)


def format_confusions(errors: LabelErrors) -> str:
    return "; ".join(f"{predicted or NO_PREDICTION} ({count})" for predicted, count in errors.confusions)
