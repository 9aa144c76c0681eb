"""Metrics, with scikit-learn as the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, log_loss, precision_recall_fscore_support, roc_curve, top_k_accuracy_score

from mmid.evaluation.metrics import (
    LabeledPredictions,
    compute_accuracy_interval,
    compute_classification_rates,
    compute_det_curve,
    compute_metrics,
)
from mmid.training.softmax import compute_log_softmax

CLASS_COUNT = 20


def make_predictions(logits, true_indices, clusters):
    y_true, y_pred = true_indices.astype(str), logits.argmax(1).astype(str)
    return LabeledPredictions(y_true, y_pred, true_indices, compute_log_softmax(logits), clusters)


def make_calibrated_logits(example_count):
    """Return the true classes, and logits that are the posterior of unit Gaussians around 2 * one-hot means."""
    rng = np.random.default_rng(0)
    true_indices = rng.integers(CLASS_COUNT, size=example_count)
    return true_indices, 2 * (rng.normal(size=(example_count, CLASS_COUNT)) + 2 * np.eye(CLASS_COUNT)[true_indices])


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abce")), min_size=1))
def test_classification_rates_match_scikit_learn(label_pairs):
    y_true, y_pred = zip(*label_pairs, strict=True)
    rates = compute_classification_rates(y_true, y_pred)
    expected_averages = precision_recall_fscore_support(y_true, y_pred, average="macro", zero_division=0)[:3]
    assert rates.accuracy == pytest.approx(accuracy_score(y_true, y_pred))
    assert (rates.precision, rates.recall, rates.f1) == pytest.approx(expected_averages)


def test_eer_top5_and_loss_match_scikit_learn():
    true_indices, logits = make_calibrated_logits(3000)
    predictions = make_predictions(logits, true_indices, np.arange(3000))
    metrics = compute_metrics(predictions)
    is_genuine = np.eye(CLASS_COUNT)[true_indices]
    false_accept_rates, true_accept_rates, _ = roc_curve(is_genuine.ravel(), predictions.log_probs.ravel())
    expected_eer = false_accept_rates[abs(false_accept_rates + true_accept_rates - 1).argmin()]
    assert metrics.eer == pytest.approx(expected_eer, abs=1e-3)
    assert metrics.top5_accuracy == pytest.approx(top_k_accuracy_score(true_indices, logits, k=5))
    assert metrics.loss == pytest.approx(log_loss(true_indices, np.exp(predictions.log_probs)), abs=1e-5)


def test_det_curve_points_lie_on_scikit_learn_roc_curve():
    true_indices, logits = make_calibrated_logits(100)
    predictions = make_predictions(logits, true_indices, np.arange(100))
    is_genuine = np.eye(CLASS_COUNT)[true_indices]
    false_accept_rates, true_accept_rates, _ = roc_curve(
        is_genuine.ravel(), predictions.log_probs.ravel(), drop_intermediate=False
    )
    expected_points = set(zip(false_accept_rates.round(9), (1 - true_accept_rates).round(9), strict=True))
    curve = compute_det_curve(predictions)
    points = set(zip(curve.false_accept_rates.round(9), curve.false_reject_rates.round(9), strict=True))
    assert len(points) > 100
    assert points <= expected_points


def test_ece_is_low_when_calibrated_and_high_when_overconfident():
    true_indices, logits = make_calibrated_logits(3000)
    assert compute_metrics(make_predictions(logits, true_indices, np.arange(3000))).ece < 0.03
    assert compute_metrics(make_predictions(logits * 4, true_indices, true_indices)).ece > 0.2


def test_metrics_without_any_prediction_are_undefined():
    predictions = LabeledPredictions(
        np.array(["a", "b"]), np.array(["", ""]), np.array([-1, -1]), np.log(np.full((2, 2), 0.5)), np.array([0, 1])
    )
    metrics = compute_metrics(predictions)
    assert (metrics.rates.accuracy, metrics.top5_accuracy) == (0, 0)
    assert (metrics.loss, metrics.eer, metrics.ece) == (None, None, None)


def test_accuracy_interval_has_nominal_coverage_with_correlated_sessions():
    rng = np.random.default_rng(0)
    sessions = np.arange(15).repeat(40)
    covered_count = 0
    for _ in range(300):
        is_correct = rng.random(len(sessions)) < rng.beta(4, 1, 15)[sessions]  # session accuracies with mean 0.8
        predictions = make_predictions(np.eye(2)[is_correct.astype(int)], np.ones(len(sessions), int), sessions)
        low, high = compute_accuracy_interval(predictions)
        covered_count += low < 0.8 < high
    assert 0.92 < covered_count / 300 < 0.995
