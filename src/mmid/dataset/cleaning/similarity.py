"""Mean cosine similarities of items to people. They use per-person sums, so no matrix of item pairs is built."""

import math
from dataclasses import dataclass

import numpy as np

from mmid.dataset.cleaning.labels import group_indices

BLOCK_SIZE = 1024  # rows per matrix product, which bounds memory


@dataclass(frozen=True)
class SimilarityScores:
    """Mean cosine similarities. Each array has shape (item_count,)."""

    genuine: np.ndarray  # to the other items of the same person; NaN if there are none
    nearest_impostor: np.ndarray  # index of the most similar other person; -1 if there is none
    impostor: np.ndarray  # to the items of `nearest_impostor`; NaN if there is none


def compute_similarity_scores(embeddings: np.ndarray, person_labels: np.ndarray) -> SimilarityScores:
    """Score each item against every person's items, leaving the item itself out.

    Args:
        embeddings: L2-normalized, shape (item_count, dimension).
        person_labels: Person indices, consecutive from 0, shape (item_count,).
    """
    item_count = len(person_labels)
    person_sums = np.stack([embeddings[members].sum(0, dtype=np.float64) for members in group_indices(person_labels)])
    person_sizes = np.bincount(person_labels)
    genuine, impostor, nearest_impostor = np.empty(item_count), np.empty(item_count), np.empty(item_count, int)
    for block_start in range(0, item_count, BLOCK_SIZE):
        block = slice(block_start, block_start + BLOCK_SIZE)
        score_sums = embeddings[block] @ person_sums.T.astype(np.float32)
        genuine_cells = np.arange(len(score_sums)), person_labels[block]
        peer_counts = person_sizes[person_labels[block]] - 1
        genuine[block] = (score_sums[genuine_cells] - 1) / np.where(peer_counts, peer_counts, np.nan)
        mean_scores = score_sums / person_sizes
        mean_scores[genuine_cells] = -np.inf
        nearest_impostor[block], impostor[block] = mean_scores.argmax(1), mean_scores.max(1)
    has_impostor = np.isfinite(impostor)
    return SimilarityScores(
        genuine, np.where(has_impostor, nearest_impostor, -1), np.where(has_impostor, impostor, np.nan)
    )


def compute_mean_similarity(embeddings: np.ndarray) -> float:
    """Return the mean cosine similarity of all pairs of distinct items, or NaN for a single item.

    Args:
        embeddings: L2-normalized, shape (item_count, dimension).
    """
    item_count = len(embeddings)
    if item_count < 2:
        return math.nan
    embedding_sum = embeddings.sum(0, dtype=float)
    return float((embedding_sum @ embedding_sum - item_count) / (item_count * (item_count - 1)))


def format_similarity(similarity: float) -> str:
    """Return three decimals, or an empty string for NaN."""
    return "" if math.isnan(similarity) else f"{similarity:.3f}"
