"""Plots of training and evaluation, as PNG bytes."""

import io
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmid.evaluation.metrics import CalibrationBin, DetCurve
from mmid.training.history import TrainingHistory

MAX_EPOCHS_WITH_MARKERS = 50
MAX_CONFUSION_LABELS = 20
MAX_LEGEND_LABELS = 20
MAX_LABEL_CHARACTERS = 14
MAX_TSNE_POINTS = 1500


def plot_training_curves(history: TrainingHistory) -> bytes:
    """Plot loss and accuracy by epoch, and mark the epoch whose weights were kept."""
    figure = _create_figure(9, 3.4, left=0.08, bottom=0.15, wspace=0.25)
    loss_axes, accuracy_axes = figure.subplots(1, 2)
    epochs = history.epochs
    _draw_curves(loss_axes, "loss", history, [(epoch.train_loss, epoch.val_loss) for epoch in epochs])
    _draw_curves(accuracy_axes, "accuracy", history, [(epoch.train_accuracy, epoch.val_accuracy) for epoch in epochs])
    accuracy_axes.set_ylim(min(0.9, accuracy_axes.get_ylim()[0]), 1.005)
    return _encode_png(figure)


def _draw_curves(axes: Axes, title: str, history: TrainingHistory, values: list[tuple[float, float | None]]) -> None:
    """`values` holds the train and the val value of each epoch."""
    epoch_numbers = [epoch.epoch for epoch in history.epochs]
    has_markers = len(epoch_numbers) < MAX_EPOCHS_WITH_MARKERS
    train_values, val_values = zip(*values, strict=True)
    axes.plot(epoch_numbers, train_values, marker="o" if has_markers else "", label="train")
    if val_values[0] is not None:
        axes.plot(epoch_numbers, val_values, marker="." if has_markers else "", label="val")
    axes.axvline(history.best_epoch, color="grey", linestyle=":", label="kept")
    axes.set(xlabel="epoch", title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()


def plot_evaluation(
    det_curve: DetCurve | None, calibration_bins: Sequence[CalibrationBin], y_true: Sequence[str], y_pred: Sequence[str]
) -> bytes:
    """Plot the DET curve, the reliability diagram and the confusion matrix side by side."""
    figure = _create_figure(11, 4, left=0.06, bottom=0.25, wspace=0.55)
    det_axes, reliability_axes, confusion_axes = figure.subplots(1, 3)
    _draw_det_curve(det_axes, det_curve)
    _draw_reliability_diagram(reliability_axes, calibration_bins)
    _draw_confusion_matrix(confusion_axes, list(zip(y_true, y_pred, strict=True)))
    return _encode_png(figure)


def _draw_det_curve(axes: Axes, det_curve: DetCurve | None) -> None:
    title = "DET curve"
    if det_curve:
        axes.plot(det_curve.false_accept_rates * 100, det_curve.false_reject_rates * 100, clip_on=True)
        limit_percent = max(1.0, min(100.0, 500 * det_curve.eer))  # five times the EER
        axes.set(xlim=(-limit_percent / 50, limit_percent), ylim=(-limit_percent / 50, limit_percent))
        title += f", EER {det_curve.eer:.2%}"
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(title=title, xlabel="false accept rate, %", ylabel="false reject rate, %")


def _draw_reliability_diagram(axes: Axes, calibration_bins: Sequence[CalibrationBin]) -> None:
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    for calibration_bin in calibration_bins:
        point = calibration_bin.confidence, calibration_bin.accuracy
        axes.plot(*point, "o", color="C0")
        axes.annotate(
            str(calibration_bin.example_count), point, (0, -13), textcoords="offset points", ha="center", size=8
        )
    axes.set(title="reliability diagram", xlabel="confidence", ylabel="accuracy", xlim=(0, 1.08), ylim=(-0.12, 1.05))


def _draw_confusion_matrix(axes: Axes, label_pairs: Sequence[tuple[str, str]]) -> None:
    """Draw the labels that take part in the most errors. Each pair is a true and a predicted label."""
    error_counts = Counter(label for pair in label_pairs if pair[0] != pair[1] for label in pair)
    all_labels = {label for pair in label_pairs for label in pair} - {""}
    labels = sorted(sorted(all_labels, key=lambda label: (-error_counts[label], label))[:MAX_CONFUSION_LABELS])
    pair_counts = Counter(label_pairs)
    matrix = np.array([[pair_counts[true_label, predicted] for predicted in labels] for true_label in labels])
    axes.imshow(matrix**0.5, cmap="Blues", vmin=0)
    for row, column in zip(*np.nonzero(matrix - np.diag(matrix.diagonal())), strict=True):
        axes.text(column, row, matrix[row, column], ha="center", va="center", color="#d00", size=7)
    tick_labels = [_escape_label(label) for label in labels]
    axes.set_xticks(range(len(labels)), tick_labels, rotation=90, size=7)
    axes.set_yticks(range(len(labels)), tick_labels, size=7)
    title = "confusion matrix" if len(labels) == len(all_labels) else f"confusion matrix, worst {len(labels)}"
    axes.set(title=title, xlabel="predicted")


def plot_tsne(latents: np.ndarray, labelings: Mapping[str, Sequence[str]]) -> bytes:
    """Plot one t-SNE projection of `latents`, shape (sample_count, dimension), colored by each labeling in turn."""
    from sklearn.manifold import TSNE

    stride = math.ceil(len(latents) / MAX_TSNE_POINTS)
    subsample = latents[::stride]
    tsne = TSNE(perplexity=min(30, (len(subsample) - 1) / 3), init="random", random_state=0)
    points = tsne.fit_transform(subsample)
    figure = _create_figure(11, 4.4, left=0.02, bottom=0.03, right=0.88, wspace=0.3)
    for axes, (title, labels) in zip(figure.subplots(1, len(labelings)), labelings.items(), strict=True):
        class_names, class_indices = np.unique(labels[::stride], return_inverse=True)
        palette = colormaps["tab10" if len(class_names) <= 10 else "tab20"]
        handles = [
            axes.scatter(*points[class_indices == index].T, s=12, color=palette(index % 20))
            for index in range(len(class_names))
        ]
        axes.set(title=f"t-SNE by {title}", xticks=[], yticks=[])
        if len(class_names) <= MAX_LEGEND_LABELS:
            legend_labels = [_escape_label(name) for name in class_names]
            axes.legend(handles, legend_labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=7)
    return _encode_png(figure)


def _escape_label(label: str) -> str:
    """Truncate a label, and escape the dollar signs that matplotlib would parse as mathtext."""
    printable = "".join(character if character.isprintable() else " " for character in label[:MAX_LABEL_CHARACTERS])
    return printable.replace("$", r"\$")


def _create_figure(width_inches: float, height_inches: float, **margins: float) -> Figure:
    figure = Figure(figsize=(width_inches, height_inches))
    figure.subplots_adjust(**{"right": 0.98, "top": 0.9} | margins)
    return figure


def _encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a label in a script that the font lacks
        figure.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
