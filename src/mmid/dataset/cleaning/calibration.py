"""Robust estimates of a model's impostor and genuine score distributions, from labels that may be wrong.

A score is a cosine similarity. An impostor pair has two different labels, and a genuine pair has one. Throughout
this package, a z-score counts impostor deviations above the impostor median.
"""

from dataclasses import dataclass

import numpy as np

from mmid.dataset.cleaning.labels import Labels, group_indices

SAMPLED_PAIR_COUNT = 20_000
MAD_TO_DEVIATION = 1.4826  # for a normal distribution
MIN_DEVIATION = 1e-3
# With medians fewer than this many deviations apart, the two distributions overlap too much for clustering.
MIN_SEPARATION = 3.0
# From this many people on, wrong labels put too few genuine pairs among the impostor pairs to matter.
MIN_RELIABLE_PERSON_COUNT = 10
# If more than this fraction of the sampled genuine pairs spans two sessions, only those pairs are used.
MIN_CROSS_SESSION_FRACTION = 0.25
# Pseudo-count that shrinks a small cluster's mean similarity toward the genuine median.
PRIOR_PAIR_COUNT = 6


@dataclass(frozen=True)
class Calibration:
    """Medians and robust standard deviations of the impostor and genuine scores."""

    impostor_median: float
    impostor_deviation: float
    genuine_median: float
    genuine_deviation: float
    is_handcrafted: bool = False  # the model is known to be weak, which a few people's items may not show

    @property
    def is_weak(self) -> bool:
        """Whether the model separates these people too poorly for clustering."""
        separation = self.genuine_median - self.impostor_median
        return self.is_handcrafted or separation < MIN_SEPARATION * max(self.impostor_deviation, self.genuine_deviation)

    def to_similarity(self, z_score: float) -> float:
        return self.impostor_median + z_score * self.impostor_deviation

    def to_z_scores(self, similarities: np.ndarray) -> np.ndarray:
        return np.asarray((similarities - self.impostor_median) / self.impostor_deviation)

    def compute_cluster_gains(self, embedding_sums: np.ndarray, cluster_sizes: np.ndarray) -> np.ndarray:
        """Compute the factors that normalize scores against clusters to those against a cluster of typical spread.

        A cluster with a higher variance has lower genuine scores, and lower impostor scores too.

        Args:
            embedding_sums: Sum of each cluster's L2-normalized embeddings, shape (cluster_count, dimension).
            cluster_sizes: Shape (cluster_count,).

        Returns:
            Shape (cluster_count,), at most the square root of 2.
        """
        pair_score_sums = (embedding_sums**2).sum(1) - cluster_sizes
        pair_counts = cluster_sizes * (cluster_sizes - 1)
        mean_scores = (pair_score_sums + PRIOR_PAIR_COUNT * self.genuine_median) / (pair_counts + PRIOR_PAIR_COUNT)
        return np.asarray(np.sqrt(self.genuine_median / mean_scores.clip(self.genuine_median / 2)), np.float32)


def calibrate_scores(embeddings: np.ndarray, labels: Labels, seed: int, *, is_handcrafted: bool = False) -> Calibration:
    """Estimate both score distributions of L2-normalized `embeddings`, of shape (item_count, dimension)."""
    impostor_scores, genuine_scores = sample_pair_scores(embeddings, labels, seed)
    if not len(genuine_scores):
        return Calibration(0, 1, 0, 1, is_handcrafted)
    # With a single person, impostors are assumed to point in random directions.
    impostor_quartile = float(np.quantile(impostor_scores, 0.25)) if len(impostor_scores) else 0.0
    genuine_quartile = float(np.quantile(genuine_scores, 0.75))
    midpoint = (impostor_quartile + genuine_quartile) / 2
    if labels.person_count < MIN_RELIABLE_PERSON_COUNT:
        impostor_scores = impostor_scores[impostor_scores <= midpoint]
    impostor_median, impostor_deviation = impostor_quartile, 0.0
    if len(impostor_scores):
        impostor_median, impostor_deviation = _compute_median_and_deviation(impostor_scores)
    # A few people underestimate the impostor variance, which is at least that of random directions.
    random_deviation = (1 - impostor_median) / embeddings.shape[1] ** 0.5
    impostor_deviation = max(impostor_deviation, random_deviation, MIN_DEVIATION)
    genuine_scores = genuine_scores[genuine_scores >= min(midpoint, genuine_quartile)]
    genuine_median, genuine_deviation = _compute_median_and_deviation(genuine_scores)
    return Calibration(impostor_median, impostor_deviation, genuine_median, genuine_deviation, is_handcrafted)


def sample_pair_scores(embeddings: np.ndarray, labels: Labels, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Score random pairs of items. Every person is equally likely, whatever their number of items.

    Args:
        embeddings: L2-normalized, shape (item_count, dimension).
        labels: The items' labels.
        seed: Seed of the sample.

    Returns:
        The impostor scores and the genuine scores, each of at most `SAMPLED_PAIR_COUNT` elements. Either can be empty.
    """
    rng = np.random.default_rng(seed)
    person_count = labels.person_count
    items_by_person = np.concatenate(group_indices(labels.person))
    person_sizes = np.bincount(labels.person)
    person_offsets = person_sizes.cumsum() - person_sizes

    def sample_items(people: np.ndarray) -> np.ndarray:
        return np.asarray(items_by_person[person_offsets[people] + rng.integers(person_sizes[people])])

    def score_pairs(first_items: np.ndarray, second_items: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->i", embeddings[first_items], embeddings[second_items]))

    anchor_people = rng.integers(person_count, size=SAMPLED_PAIR_COUNT)
    impostor_people = (anchor_people + rng.integers(1, max(2, person_count), size=SAMPLED_PAIR_COUNT)) % person_count
    anchors = sample_items(anchor_people)
    negatives = sample_items(impostor_people)
    positives = sample_items(anchor_people)
    # Items of one session are similar under any model, so pairs across sessions are more informative.
    is_cross_session = labels.session[anchors] != labels.session[positives]
    is_usable = is_cross_session if is_cross_session.mean() > MIN_CROSS_SESSION_FRACTION else anchors != positives
    return score_pairs(anchors, negatives)[anchor_people != impostor_people], score_pairs(anchors, positives)[is_usable]


def _compute_median_and_deviation(scores: np.ndarray) -> tuple[float, float]:
    median = float(np.median(scores))
    return median, MAD_TO_DEVIATION * float(np.median(np.abs(scores - median)))
