import math
from itertools import pairwise

import numpy as np
import pytest

from mmid.signs.scoring import RunScores, get_convergence_error, score_run
from mmid.signs.splits import partition_samples
from support.signs import make_sign_sample


def test_scores_are_stored_only_for_nonempty_splits():
    labels = [("a", "s0"), ("b", "s0"), ("a", "s1"), ("b", "s2")]
    samples = [make_sign_sample(sign, signer, str(index)) for index, (sign, signer) in enumerate(labels)]
    partition = partition_samples(samples, {"s0": "train", "s1": "val", "s2": "test"})
    logits = np.array([[1.0, 0], [0, 1], [0, 0], [1, 0]])
    expected = {"stuck": "", "val_accuracy": 1.0, "val_loss": pytest.approx(math.log(2))}

    scores = score_run(partition, logits)

    assert scores.to_stored_dict() == expected | {"test_accuracy": 0.0}
    assert RunScores.from_stored_dict(scores.to_stored_dict()) == scores
    assert score_run(partition.drop_test_split(), logits).to_stored_dict() == expected


@pytest.mark.parametrize(
    ("sample_count", "train_accuracy", "has_converged"),
    [(10_000, 0.18, False), (10_000, 0.2, True), (30, 0.25, False), (30, 0.3, True)],
)
def test_convergence_margin_grows_for_small_training_sets(sample_count, train_accuracy, has_converged):
    assert (get_convergence_error(train_accuracy, np.arange(sample_count) % 10) == "") == has_converged


def test_convergence_error_names_accuracy_and_chance_level():
    assert get_convergence_error(0.1, np.arange(100) % 10) == "did not converge: train accuracy 0.10, chance level 0.10"


def test_runs_rank_by_convergence_then_accuracy_then_loss():
    worst_to_best = [
        RunScores("diverged"),
        RunScores("did not converge", val_accuracy=1.0, val_loss=0.1),
        RunScores(val_accuracy=0.5, val_loss=0.2),
        RunScores(val_accuracy=0.8, val_loss=0.9),
        RunScores(val_accuracy=0.8, val_loss=0.0),
    ]
    assert all(worse.get_sort_key() < better.get_sort_key() for worse, better in pairwise(worst_to_best))
