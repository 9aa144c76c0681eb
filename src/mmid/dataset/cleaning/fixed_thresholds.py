"""Label cleaning by fixed thresholds on each person's similarity matrix (Sandu, 2020)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from mmid.dataset.cleaning.calibration import sample_pair_scores
from mmid.dataset.cleaning.embedding_set import EmbeddingSet
from mmid.dataset.cleaning.labels import Labels, group_indices
from mmid.dataset.cleaning.reasons import CleaningReason
from mmid.dataset.cleaning.result import CleaningResult
from mmid.errors import MmidError

# Typical scores of the features for which Sandu (2020) chose the default thresholds.
REFERENCE_IMPOSTOR_MEDIAN = 0.5
REFERENCE_GENUINE_MEDIAN = 0.9
MAX_WARD_ITEMS = 3000


@dataclass(frozen=True)
class CleaningThresholds:
    """Thresholds on mean cosine similarity. The defaults are those of Sandu (2020)."""

    person_mean: float = 0.70  # all items of a person below it are rejected
    item_mean: float = 0.6  # an item at or below it is rejected
    cluster_below: float = 0.8  # a person below it is split into two clusters
    cluster_gap: float = 0.1  # splitting repeats while the clusters' means differ by more


def clean_by_thresholds(
    embedding_set: EmbeddingSet, explicit_thresholds: Mapping[str, float], seed: int
) -> CleaningResult:
    """Apply the thresholds to each person's items.

    Args:
        embedding_set: The items of one modality.
        explicit_thresholds: Values by field name of `CleaningThresholds`. Missing ones are scaled to the model.
        seed: Seed of the pairs that scale the thresholds.
    """
    embeddings, labels = embedding_set.embeddings, embedding_set.labels
    is_complete = len(explicit_thresholds) == len(fields(CleaningThresholds))
    defaults = CleaningThresholds() if is_complete else scale_thresholds(embeddings, labels, seed)
    thresholds = replace(defaults, **explicit_thresholds)
    reasons = np.full(len(embeddings), CleaningReason.NONE)
    for members in group_indices(labels.person):
        reasons[members] = apply_thresholds(embeddings[members], thresholds)
    return CleaningResult(reasons, nearest_impostor=np.full(len(embeddings), -1))


def scale_thresholds(embeddings: np.ndarray, labels: Labels, seed: int) -> CleaningThresholds:
    """Map the default thresholds linearly from the reference medians to the medians of `embeddings`.

    Raises:
        MmidError: There is no impostor pair or no genuine pair.
    """
    impostor_scores, genuine_scores = sample_pair_scores(embeddings, labels, seed)
    if not len(impostor_scores) or not len(genuine_scores):
        raise MmidError(
            "too few people or items to scale the thresholds; "
            "set all of --person-mean, --item-mean, --cluster-below and --cluster-gap, or use --method consensus"
        )
    impostor_median, genuine_median = float(np.median(impostor_scores)), float(np.median(genuine_scores))
    slope = (genuine_median - impostor_median) / (REFERENCE_GENUINE_MEDIAN - REFERENCE_IMPOSTOR_MEDIAN)

    def scale_similarity(similarity: float) -> float:
        return impostor_median + (similarity - REFERENCE_IMPOSTOR_MEDIAN) * slope

    defaults = CleaningThresholds()
    return CleaningThresholds(
        person_mean=scale_similarity(defaults.person_mean),
        item_mean=scale_similarity(defaults.item_mean),
        cluster_below=scale_similarity(defaults.cluster_below),
        cluster_gap=defaults.cluster_gap * slope,
    )


def apply_thresholds(embeddings: np.ndarray, thresholds: CleaningThresholds) -> np.ndarray:
    """Select the items of one person to reject.

    Args:
        embeddings: The person's L2-normalized embeddings, shape (item_count, dimension).
        thresholds: The thresholds to apply.

    Returns:
        `CleaningReason` values, shape (item_count,). A kept item has `NONE`, which is 0.
    """
    if _compute_row_means(embeddings).mean() < thresholds.person_mean:
        return np.full(len(embeddings), CleaningReason.LOW_PERSON_MEAN)
    reasons = np.full(len(embeddings), CleaningReason.NONE)

    def reject_low_means() -> None:
        kept_indices = np.flatnonzero(reasons == CleaningReason.NONE)
        is_low = _compute_row_means(embeddings[kept_indices]) <= thresholds.item_mean
        reasons[kept_indices[is_low]] = CleaningReason.LOW_ITEM_MEAN

    reject_low_means()
    kept_indices = np.flatnonzero(reasons == CleaningReason.NONE)
    if len(kept_indices) > 2 and _compute_row_means(embeddings[kept_indices]).mean() < thresholds.cluster_below:
        while len(kept_indices) > 2:
            is_rejected = _find_less_similar_cluster(embeddings[kept_indices], thresholds.cluster_gap)
            if is_rejected is None:
                break
            reasons[kept_indices[is_rejected]] = CleaningReason.LESS_SIMILAR_CLUSTER
            kept_indices = kept_indices[~is_rejected]
    reject_low_means()
    return reasons


def _compute_row_means(embeddings: np.ndarray) -> np.ndarray:
    """Return the mean of each row of the similarity matrix, diagonal included, without building the matrix."""
    return np.asarray(embeddings @ embeddings.sum(0) / max(len(embeddings), 1))


def _find_less_similar_cluster(embeddings: np.ndarray, cluster_gap: float) -> np.ndarray | None:
    """Split the items in two, and return the mask of the cluster whose mean is lower by more than `cluster_gap`."""
    is_in_second = _split_by_ward_linkage(embeddings)
    if is_in_second.all() or not is_in_second.any():
        return None
    row_means = _compute_row_means(embeddings)
    first_mean, second_mean = row_means[~is_in_second].mean(), row_means[is_in_second].mean()
    if abs(first_mean - second_mean) <= cluster_gap:
        return None
    return is_in_second if second_mean < first_mean else ~is_in_second


def _split_by_ward_linkage(embeddings: np.ndarray) -> np.ndarray:
    """Split the rows of the similarity matrix into two clusters, and return the mask of the second.

    Above `MAX_WARD_ITEMS`, a subsample is clustered and every item joins the nearer centroid.
    """
    # These points have the same pairwise distances as the rows of the similarity matrix, in fewer dimensions.
    left_vectors, singular_values, _ = np.linalg.svd(embeddings.astype(float), full_matrices=False)
    points = left_vectors * singular_values**2
    sample = points[:: math.ceil(len(points) / MAX_WARD_ITEMS)]
    is_in_second = np.asarray(fcluster(linkage(sample, "ward"), 2, "maxclust") == 2)
    if len(sample) == len(points) or not is_in_second.any():
        return np.resize(is_in_second, len(points))
    first_centroid, second_centroid = sample[~is_in_second].mean(0), sample[is_in_second].mean(0)
    return np.asarray((points - (first_centroid + second_centroid) / 2) @ (second_centroid - first_centroid) > 0)
