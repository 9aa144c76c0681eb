"""The report of `mmid eval`: the metrics, and each model's plots and misclassified examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmid.evaluation.error_analysis import LabelComparison, LabelErrors, compute_label_errors
from mmid.evaluation.metrics import (
    GroupMetrics,
    LabeledPredictions,
    compute_calibration_bins,
    compute_det_curve,
    compute_group_metrics,
)
from mmid.evaluation.model_evaluation import ModelEvaluation
from mmid.evaluation.tables import NO_PREDICTION, format_confusions
from mmid.reports.page import MediaCard, create_media_card, encode_data_url, render_page
from mmid.reports.plots import plot_evaluation, plot_tsne

MAX_ERRORS_SHOWN = 48
MIN_TSNE_POINTS = 4


@dataclass(frozen=True)
class _ModelSection:
    name: str
    error_count: int
    error_cards: list[MediaCard]
    image_urls: dict[str, str]  # by title
    label_errors: list[LabelErrors]
    signer_metrics: list[GroupMetrics]


def render_evaluation_report(
    evaluations: Sequence[ModelEvaluation],
    comparisons: Sequence[LabelComparison],
    *,
    training_curves: Mapping[str, bytes],
    label_column: str,
    output_root: Path,
    summary: str,
    notes: Sequence[str],
    failure_count: int,
) -> str:
    """Render the HTML of a page in `output_root`.

    `training_curves` holds a PNG for each model name that has one. `label_column` is "person" or "sign".
    """
    sections = [
        _create_section(evaluation, training_curves.get(evaluation.name), output_root) for evaluation in evaluations
    ]
    return render_page(
        "evaluation.html",
        title="Evaluation",
        summary=summary,
        notes=notes,
        failure_count=failure_count,
        label_column=label_column,
        metrics_by_model={evaluation.name: evaluation.metrics for evaluation in evaluations},
        comparisons=comparisons,
        sections=sections,
        max_errors_shown=MAX_ERRORS_SHOWN,
        format_confusions=format_confusions,
    )


def _create_section(evaluation: ModelEvaluation, training_curves: bytes | None, output_root: Path) -> _ModelSection:
    predictions = evaluation.predictions
    error_indices = np.flatnonzero(~predictions.is_correct).tolist()
    plots = _plot_model(evaluation)
    if training_curves is not None:
        plots["training curves"] = training_curves
    signer_metrics = []
    if evaluation.latents is not None:
        signer_metrics = compute_group_metrics(predictions, evaluation.get_signers().tolist())
    return _ModelSection(
        name=evaluation.name,
        error_count=len(error_indices),
        error_cards=[
            create_media_card(segment, _format_error_caption(predictions, index), output_root)
            for index in error_indices[:MAX_ERRORS_SHOWN]
            for segment in evaluation.examples[index]
        ],
        image_urls={title: encode_data_url("png", png) for title, png in plots.items()},
        label_errors=compute_label_errors(predictions),
        signer_metrics=signer_metrics,
    )


def _format_error_caption(predictions: LabeledPredictions, index: int) -> str:
    example = predictions.select([index])
    predicted = f"{example.y_pred[0]} {example.confidences[0]:.4f}" if example.y_pred[0] else NO_PREDICTION
    return f"{example.y_true[0]} predicted as {predicted}"


def _plot_model(evaluation: ModelEvaluation) -> dict[str, bytes]:
    """Return PNG images by title."""
    predictions = evaluation.predictions
    plots = {
        "DET curve, reliability diagram and confusion matrix": plot_evaluation(
            compute_det_curve(predictions),
            compute_calibration_bins(predictions),
            predictions.y_true.tolist(),
            predictions.y_pred.tolist(),
        )
    }
    if evaluation.latents is not None and len(evaluation.latents) >= MIN_TSNE_POINTS:
        labelings = {
            "sign": predictions.y_true[predictions.has_prediction].tolist(),
            "signer": evaluation.get_signers()[predictions.has_prediction].tolist(),
        }
        plots["t-SNE of the latent vectors"] = plot_tsne(evaluation.latents, labelings)
    return plots
