import numpy as np
import pytest

from mmid.evaluation.error_analysis import (
    LabelComparison,
    LabelErrors,
    compare_models,
    compute_label_errors,
    count_removed_by_cleaning,
    probe_signer_identity,
)
from mmid.evaluation.metrics import LabeledPredictions
from mmid.evaluation.model_evaluation import ModelEvaluation
from mmid.manifest.segment import Segment


def make_predictions(y_true, y_pred):
    zeros = np.zeros(len(y_true), int)
    return LabeledPredictions(np.array(list(y_true)), np.array(list(y_pred)), zeros, zeros[:, None], zeros)


def test_label_errors_are_sorted_by_accuracy_with_confusion_counts():
    assert compute_label_errors(make_predictions("abbbb", ["a", "", "a", "a", "b"])) == [
        LabelErrors("b", 4, 0.25, [("a", 2), ("", 1)]),
        LabelErrors("a", 1, 1.0, []),
    ]


def test_fusion_repairs_only_single_modality_errors():
    evaluations = [
        ModelEvaluation(name, is_fused, [], make_predictions("abc", y_pred), [])
        for name, is_fused, y_pred in (("face", False, "bbc"), ("robust", True, "abc"), ("concat", True, "aac"))
    ]
    assert compare_models(evaluations) == [
        LabelComparison("a", ["face"], ["robust", "concat"]),
        LabelComparison("b", ["concat"], []),
    ]


def test_removed_count_is_summed_once_per_session():
    cells = [("s1", "2"), ("s1", "2"), ("s2", "3"), ("s3", "")]
    segments = [Segment("a.wav", person="007", session=session, extra={"removed": count}) for session, count in cells]
    assert count_removed_by_cleaning(segments) == 5
    assert count_removed_by_cleaning(segments[-1:]) is None


def test_probe_recovers_signer_from_signer_dependent_latents():
    signer_indices = np.arange(3).repeat(6)
    examples = [[Segment("a.png", extra={"signer": str(index)})] for index in signer_indices]
    latents = np.eye(3)[signer_indices] + np.random.default_rng(0).normal(0, 0.05, (18, 3))
    probe = probe_signer_identity(
        ModelEvaluation("signs", False, examples, make_predictions("a" * 18, "a" * 18), [], latents)
    )
    assert (probe.accuracy, probe.chance_level) == pytest.approx((1, 1 / 3))
