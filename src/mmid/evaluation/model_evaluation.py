"""The result of evaluating one model, from which the tables and the report of `mmid eval` are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmid.evaluation.metrics import GroupMetrics, LabeledPredictions, compute_group_metrics, compute_metrics
from mmid.manifest.segment import Segment
from mmid.manifest.text import METRIC_DECIMALS

OVERALL_GROUP = "all"


@dataclass(frozen=True)
class ModelEvaluation:
    """One model's predictions and metrics.

    Attributes:
        name: The model's name in the tables.
        is_fused: Whether the model takes both faces and voices.
        examples: The segments of each example of `predictions`.
        predictions: The true and predicted labels.
        metrics: Those of all examples, followed by those of each group.
        latents: A sign model's latent vectors, one row for each example that has a prediction.
    """

    name: str
    is_fused: bool
    examples: list[list[Segment]]
    predictions: LabeledPredictions
    metrics: list[GroupMetrics]
    latents: np.ndarray | None = None

    @property
    def accuracy(self) -> float:
        """The overall accuracy as metrics.csv shows it, so that a gate agrees with the table."""
        return round(self.metrics[0].metrics.rates.accuracy, METRIC_DECIMALS)

    def get_signers(self) -> np.ndarray:
        """Return the signer of each example."""
        return np.array([example[0].signer for example in self.examples])


def compute_example_metrics(
    examples: Sequence[Sequence[Segment]], predictions: LabeledPredictions, group_column: str | None
) -> list[GroupMetrics]:
    """Compute the metrics of all examples, and then of each value of `group_column`.

    If the two segments of a pair have different values, its group is both, joined by "+".
    """
    metrics = [GroupMetrics(OVERALL_GROUP, compute_metrics(predictions))]
    if group_column:
        groups = ["+".join(sorted({segment.get_cell(group_column) for segment in example})) for example in examples]
        metrics += compute_group_metrics(predictions, groups)
    return metrics
