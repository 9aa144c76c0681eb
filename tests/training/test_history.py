import numpy as np
import pytest

from mmid.training.history import EpochMetrics, TrainingHistory
from mmid.training.softmax import compute_log_softmax, compute_loss_and_accuracy


def test_stored_rows_have_six_decimals_and_restore_an_equal_history():
    history = TrainingHistory(
        [
            EpochMetrics.from_measurements(1, (1 / 3, 0.5), (2 / 3, 1.0)),
            EpochMetrics.from_measurements(2, (0, 1), None),
        ],
        best_epoch=1,
    )
    rows = history.to_table().rows
    assert list(rows[0]) == ["epoch", "train_loss", "train_accuracy", "val_loss", "val_accuracy"]
    assert [list(row.values()) for row in rows] == [
        ["1", "0.333333", "0.500000", "0.666667", "1.000000"],
        ["2", "0.000000", "1.000000", "", ""],
    ]
    assert history.to_stored_dict() == {"history": rows, "kept": 1}
    assert TrainingHistory.from_stored_dict({"history": rows, "kept": 1}) == history


def test_perfect_fit_has_an_unsigned_zero_loss_and_does_not_overflow():
    logits = np.array([[1e4, 0.0], [0.0, 1e4]])
    assert np.exp(compute_log_softmax(logits)).sum(1) == pytest.approx([1, 1])
    metrics = EpochMetrics.from_measurements(0, compute_loss_and_accuracy(logits, np.arange(2)), None)
    assert metrics.to_row()["train_loss"] == "0.000000"
