"""Open-set recognition: the enrolled identities and the threshold at which an embedding is accepted as one of them.

A softmax cannot reject a person who is not enrolled, so the gallery scores by cosine similarity.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mmid.recognition.classifier import LabeledEmbeddings

# With each person removed from the gallery in turn, the fraction of their samples accepted as someone else.
TARGET_FALSE_ACCEPT_RATE = 0.02
# That quantile is too low with few identities and too high with a look-alike, so the threshold is clamped to these
# fractions of the distance from the impostor median to the genuine median.
MIN_THRESHOLD_FRACTION = 0.5
MAX_THRESHOLD_FRACTION = 0.6


class GalleryThresholds(NamedTuple):
    """Cosine similarities that calibrate a gallery's scores."""

    impostor_median: float  # of a sample and the nearest centroid of another identity
    acceptance: float
    genuine_median: float  # of a sample and the centroid of its identity


@dataclass(frozen=True)
class Gallery:
    centroids: np.ndarray  # (identity_count, dimension), L2-normalized, in the backbone's unwhitened space
    thresholds: GalleryThresholds

    def compute_scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Score L2-normalized embeddings against the gallery.

        Args:
            embeddings: Shape (sample_count, dimension).

        Returns:
            Shape (sample_count, identity_count). A positive score is above the acceptance threshold. The unit is the
            distance from the impostor median to the genuine median.
        """
        score_range = max(self.thresholds.genuine_median - self.thresholds.impostor_median, 1e-3)
        return np.asarray((embeddings @ self.centroids.T - self.thresholds.acceptance) / score_range)

    def select_identities(self, identity_indices: list[int]) -> "Gallery":
        return replace(self, centroids=self.centroids[identity_indices])


def enroll_identities(train: LabeledEmbeddings, val: LabeledEmbeddings) -> Gallery:
    """Build a gallery from `train`. Calibrate it on `val`, which is from other sessions, or else on `train`."""
    centroids = train.compute_unit_centroids()
    return Gallery(centroids, calibrate_acceptance_threshold(centroids, val if len(val.labels) else train))


def calibrate_acceptance_threshold(centroids: np.ndarray, probes: LabeledEmbeddings) -> GalleryThresholds:
    """Set the acceptance threshold from the genuine and impostor similarities of `probes`.

    Args:
        centroids: Shape (identity_count, dimension), L2-normalized.
        probes: At least one sample of an enrolled identity.
    """
    cosines = probes.embeddings @ centroids.T
    genuine_cells = np.arange(len(probes.labels)), probes.labels
    genuine_median = float(np.median(cosines[genuine_cells]))
    cosines[genuine_cells] = -1
    nearest_impostors = cosines.max(1)
    impostor_median = float(np.median(nearest_impostors))

    separation = genuine_median - impostor_median
    lower_bound = impostor_median + MIN_THRESHOLD_FRACTION * separation
    upper_bound = impostor_median + MAX_THRESHOLD_FRACTION * separation
    impostor_quantile = float(np.quantile(nearest_impostors, 1 - TARGET_FALSE_ACCEPT_RATE))
    acceptance = max(lower_bound, min(impostor_quantile, upper_bound))
    # Rounded to the stored precision, so that a reloaded gallery gives the same scores.
    return GalleryThresholds(*np.array([impostor_median, acceptance, genuine_median], np.float32).tolist())
