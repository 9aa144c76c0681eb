import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmid.dataset.cleaning.labels import encode_labels
from mmid.dataset.cleaning.similarity import compute_mean_similarity, compute_similarity_scores
from support.embedding_sets import make_embeddings


@settings(max_examples=40)
@given(st.lists(st.sampled_from("abcd"), min_size=1, max_size=12))
def test_scores_equal_means_of_full_similarity_matrix(person_ids):
    people, labels = encode_labels(person_ids)
    embeddings = make_embeddings(labels)
    scores = compute_similarity_scores(embeddings, labels)
    for index, row in enumerate(embeddings @ embeddings.T):
        genuine_scores = row[(labels == labels[index]) & (np.arange(len(labels)) != index)]
        expected_genuine = genuine_scores.mean() if len(genuine_scores) else math.nan
        assert scores.genuine[index] == pytest.approx(expected_genuine, abs=1e-5, nan_ok=True)
        means = {person: row[labels == person].mean() for person in range(len(people)) if person != labels[index]}
        assert scores.nearest_impostor[index] == max(means, key=means.get, default=-1)
        assert scores.impostor[index] == pytest.approx(max(means.values(), default=math.nan), abs=1e-5, nan_ok=True)


def test_mean_similarity_excludes_diagonal():
    assert compute_mean_similarity(np.array([[1.0, 0], [1, 0], [0, 1]])) == pytest.approx(1 / 3)
    assert math.isnan(compute_mean_similarity(np.array([[1.0, 0]])))
