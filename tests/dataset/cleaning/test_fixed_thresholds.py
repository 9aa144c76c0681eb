import numpy as np
import pytest

from mmid.dataset.cleaning.fixed_thresholds import CleaningThresholds, apply_thresholds, scale_thresholds
from mmid.dataset.cleaning.reasons import CleaningReason
from support.embedding_sets import make_embedding_set, make_embeddings

IDENTITIES = [0] * 14 + [1] * 6


@pytest.mark.parametrize(
    ("thresholds", "expected_reasons"),
    [
        (CleaningThresholds(0, 0, 0, 1), [CleaningReason.NONE] * 20),
        (CleaningThresholds(0.9, 0, 0, 1), [CleaningReason.LOW_PERSON_MEAN] * 20),
        (CleaningThresholds(0, 0.45, 0, 1), [CleaningReason.NONE] * 14 + [CleaningReason.LOW_ITEM_MEAN] * 6),
        (CleaningThresholds(0, 0, 0.9, 0.1), [CleaningReason.NONE] * 14 + [CleaningReason.LESS_SIMILAR_CLUSTER] * 6),
    ],
)
def test_each_threshold_rejects_with_its_reason(thresholds, expected_reasons):
    assert apply_thresholds(make_embeddings(IDENTITIES, noise=0.3), thresholds).tolist() == expected_reasons


def test_subsampled_ward_linkage_assigns_every_item(monkeypatch):
    monkeypatch.setattr("mmid.dataset.cleaning.fixed_thresholds.MAX_WARD_ITEMS", 7)
    reasons = apply_thresholds(make_embeddings(IDENTITIES, noise=0.3), CleaningThresholds(0, 0, 0.9, 0.1))
    assert np.flatnonzero(reasons).tolist() == list(range(14, 20))


def test_default_thresholds_scale_to_score_medians():
    labels = np.arange(20).repeat(5)
    embedding_set = make_embedding_set(labels, labels, noise=0.5)  # impostor median 0, genuine median 0.8
    thresholds = scale_thresholds(embedding_set.embeddings, embedding_set.labels, seed=0)
    assert thresholds.person_mean == pytest.approx(0.4, abs=0.02)
    assert thresholds.item_mean == pytest.approx(0.2, abs=0.02)
    assert thresholds.cluster_below == pytest.approx(0.6, abs=0.02)
    assert thresholds.cluster_gap == pytest.approx(0.2, abs=0.02)
