"""Vector operations on embeddings."""

import numpy as np

MIN_NORM = 1e-12


def l2_normalize(embeddings: np.ndarray) -> np.ndarray:
    """Scale each embedding to unit length. A zero vector stays zero.

    Args:
        embeddings: Shape (sample_count, dimension), or (dimension,) for a single embedding.
    """
    # NumPy rounds differently with and without an axis, so changing either case changes stored results.
    axis = 1 if embeddings.ndim == 2 else None
    norms = np.linalg.norm(embeddings, axis=axis, keepdims=True)
    return np.asarray(embeddings / np.maximum(norms, MIN_NORM))


def compute_centroids(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute the mean embedding of each class. The means are not normalized.

    Args:
        embeddings: Shape (sample_count, dimension).
        labels: Class indices, shape (sample_count,). Every class up to the largest index must occur.

    Returns:
        float32, shape (class_count, dimension).
    """
    sums = np.zeros((labels.max() + 1, embeddings.shape[1]), np.float32)
    np.add.at(sums, labels, embeddings)
    return np.asarray(sums / np.bincount(labels)[:, None], np.float32)
