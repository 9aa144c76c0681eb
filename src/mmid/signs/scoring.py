"""The scores of a sign training run, and the test of whether it converged."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmid.signs.splits import Partition
from mmid.training.softmax import compute_log_softmax

# A run converged if its train accuracy exceeds the chance level by both of these margins.
MIN_STANDARD_ERRORS = 3
MIN_ERROR_REDUCTION = 0.1  # as a fraction of the error rate at chance level


@dataclass(frozen=True)
class RunScores:
    """The result of one training run. A metric is None if its split is empty.

    Attributes:
        convergence_error: Empty if the run converged, else the cause, worded to follow "training".
        val_loss: Mean cross-entropy in nats.
    """

    convergence_error: str = ""
    val_accuracy: float | None = None
    val_loss: float | None = None
    test_accuracy: float | None = None

    @property
    def has_converged(self) -> bool:
        return not self.convergence_error

    def get_val_metrics(self) -> tuple[float, float]:
        """Return the validation accuracy and loss, or their worst values if they were not measured."""
        return self.val_accuracy or 0.0, math.inf if self.val_loss is None else self.val_loss

    def get_sort_key(self) -> tuple[bool, float, float]:
        """Return a key that is greatest for the best run: converged, then most accurate, then with the lowest loss."""
        val_accuracy, val_loss = self.get_val_metrics()
        return self.has_converged, val_accuracy, -val_loss

    @classmethod
    def from_stored_dict(cls, stored: Mapping[str, Any]) -> "RunScores":
        return cls(stored["stuck"], stored.get("val_accuracy"), stored.get("val_loss"), stored.get("test_accuracy"))

    def to_stored_dict(self) -> dict[str, object]:
        """Return the measured values under the fixed keys of the state database."""
        stored = {
            "stuck": self.convergence_error,
            "val_accuracy": self.val_accuracy,
            "val_loss": self.val_loss,
            "test_accuracy": self.test_accuracy,
        }
        return {key: value for key, value in stored.items() if value is not None}


def score_run(partition: Partition, logits: np.ndarray) -> RunScores:
    """Score logits of shape (sample_count, sign_count). Rows that are in no split of `partition` are ignored."""
    is_correct = logits.argmax(1) == partition.sign_indices
    train_indices, val_indices, test_indices = partition.train_indices, partition.val_indices, partition.test_indices
    val_accuracy = val_loss = None
    if len(val_indices):
        val_accuracy = float(is_correct[val_indices].mean())
        val_loss = float(-compute_log_softmax(logits)[val_indices, partition.sign_indices[val_indices]].mean())
    return RunScores(
        convergence_error=get_convergence_error(
            is_correct[train_indices].mean(), partition.sign_indices[train_indices]
        ),
        val_accuracy=val_accuracy,
        val_loss=val_loss,
        test_accuracy=float(is_correct[test_indices].mean()) if len(test_indices) else None,
    )


def get_convergence_error(train_accuracy: float, train_labels: np.ndarray) -> str:
    """Return `RunScores.convergence_error`. The chance level is the frequency of the most common class."""
    chance_level = np.bincount(train_labels).max() / len(train_labels)
    standard_error = (chance_level * (1 - chance_level) / len(train_labels)) ** 0.5
    # The cap keeps the threshold below 1 for a tiny training set.
    noise_margin = min(MIN_STANDARD_ERRORS * standard_error, (1 - chance_level) / 2)
    if train_accuracy > chance_level + max(noise_margin, MIN_ERROR_REDUCTION * (1 - chance_level)):
        return ""
    return f"did not converge: train accuracy {train_accuracy:.2f}, chance level {chance_level:.2f}"
