"""Loss and accuracy by epoch, as in `history.csv`. This module does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmid.manifest.table import Row, Table
from mmid.manifest.text import METRIC_DECIMALS, format_metric

HISTORY_COLUMNS = ("epoch", "train_loss", "train_accuracy", "val_loss", "val_accuracy")
STORED_EPOCHS_KEY = "history"
STORED_BEST_EPOCH_KEY = "kept"


@dataclass(frozen=True)
class EpochMetrics:
    """Mean cross-entropy and accuracy of one epoch. The `val_` fields are None without validation samples."""

    epoch: int
    train_loss: float
    train_accuracy: float
    val_loss: float | None = None
    val_accuracy: float | None = None

    @classmethod
    def from_measurements(
        cls, epoch: int, train: tuple[float, float], val: tuple[float, float] | None
    ) -> "EpochMetrics":
        """Round each split's (loss, accuracy) to the stored precision, so that a restored history is equal."""
        return cls(epoch, *(round(value, METRIC_DECIMALS) for value in (*train, *(val or ()))))

    @classmethod
    def from_row(cls, row: Row) -> "EpochMetrics":
        return cls(
            epoch=int(row["epoch"]),
            train_loss=float(row["train_loss"]),
            train_accuracy=float(row["train_accuracy"]),
            val_loss=float(row["val_loss"]) if row["val_loss"] else None,
            val_accuracy=float(row["val_accuracy"]) if row["val_accuracy"] else None,
        )

    def to_row(self) -> Row:
        return {
            "epoch": str(self.epoch),
            "train_loss": format_metric(self.train_loss),
            "train_accuracy": format_metric(self.train_accuracy),
            "val_loss": format_metric(self.val_loss),
            "val_accuracy": format_metric(self.val_accuracy),
        }


@dataclass(frozen=True)
class TrainingHistory:
    """The metrics of a training run.

    Attributes:
        epochs: One entry per epoch. A network's start at 1; a classifier's start at 0, its initialization.
        best_epoch: The `epoch` value of the entry whose weights were kept.
    """

    epochs: list[EpochMetrics]
    best_epoch: int

    @property
    def best_metrics(self) -> EpochMetrics:
        return next(metrics for metrics in self.epochs if metrics.epoch == self.best_epoch)

    @classmethod
    def from_stored_dict(cls, stored: Mapping[str, Any]) -> "TrainingHistory":
        return cls([EpochMetrics.from_row(row) for row in stored[STORED_EPOCHS_KEY]], stored[STORED_BEST_EPOCH_KEY])

    def to_stored_dict(self) -> dict[str, Any]:
        """Return the history's entries in a run's record in the state database."""
        return {STORED_EPOCHS_KEY: self.to_table().rows, STORED_BEST_EPOCH_KEY: self.best_epoch}

    def to_table(self) -> Table:
        return Table(list(HISTORY_COLUMNS), [metrics.to_row() for metrics in self.epochs])
