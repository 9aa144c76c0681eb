import numpy as np

from mmid.embedding.vectors import compute_centroids, l2_normalize


def test_l2_normalize_scales_rows_and_keeps_zero_vectors():
    np.testing.assert_allclose(l2_normalize(np.array([[3.0, 4.0], [0.0, 0.0]])), [[0.6, 0.8], [0, 0]])
    np.testing.assert_allclose(l2_normalize(np.array([3.0, 4.0])), [0.6, 0.8])


def test_centroids_are_class_means():
    embeddings = np.array([[1, 0], [0, 4], [3, 2]], np.float32)
    np.testing.assert_array_equal(compute_centroids(embeddings, np.array([0, 1, 0])), [[2, 1], [0, 4]])
