import numpy as np
import pytest

from mmid.dataset.cleaning.calibration import calibrate_scores
from mmid.dataset.cleaning.clustering import compute_evidence_weights, find_clusters
from mmid.dataset.cleaning.labels import Labels
from support.embedding_sets import make_embedding_set


def test_session_weight_is_square_root_of_speech_count():
    sessions, speeches = np.array([0, 0, 0, 1, 1, 1, 1]), np.array([0, 0, 0, 1, 2, 3, 4])
    weights = compute_evidence_weights(Labels(np.zeros(7, int), sessions, speeches, np.ones(7, bool)))
    assert weights == pytest.approx([1 / 3] * 3 + [1 / 2] * 4)


def test_clusters_of_one_identity_are_linked_across_people():
    labels = np.arange(12).repeat(10)
    identities = labels.copy()
    identities[:3] = 5
    embedding_set = make_embedding_set(labels, identities)
    calibration = calibrate_scores(embedding_set.embeddings, embedding_set.labels, seed=0)
    clusters = find_clusters(embedding_set.embeddings, embedding_set.labels, calibration)
    identity_by_members = {tuple(cluster.item_indices): cluster.identity for cluster in clusters}
    assert (len(clusters), len(set(identity_by_members.values()))) == (13, 12)
    assert identity_by_members[0, 1, 2] == identity_by_members[tuple(range(50, 60))]
