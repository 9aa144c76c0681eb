"""Agglomerative clustering of each person's items, and linking of everyone's clusters into identities.

A person is a label in the input. An identity is one real face or voice, which wrong labels spread over several people.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from mmid.dataset.cleaning.calibration import Calibration
from mmid.dataset.cleaning.labels import Labels, group_indices
from mmid.dataset.cleaning.similarity import BLOCK_SIZE

# Both linkage thresholds lie this many genuine deviations below the genuine median, within the z-scores below.
GENUINE_DEVIATIONS = 1.1
MIN_CLUSTER_Z_SCORE = 2.0
MAX_CLUSTER_Z_SCORE = 3.2
# Look-alikes may share a cluster within one person, but linking clusters across people needs a higher score.
MAX_IDENTITY_Z_SCORE = MAX_CLUSTER_Z_SCORE + 1.5
MAX_CLUSTERED_ITEMS = 600  # per person; more are subsampled
MAX_CLUSTERS_PER_PERSON = 6


@dataclass(frozen=True)
class Cluster:
    person: int
    item_indices: np.ndarray
    sampling_stride: int  # the number of items that each member represents, if the person's items were subsampled
    identity: int


def compute_evidence_weights(labels: Labels) -> np.ndarray:
    """Weight the items so that evidence is measured in sessions, not frames.

    A session of n speeches has a total weight of sqrt(n), and the items of a speech share its weight equally.

    Returns:
        Shape (item_count,).
    """
    session_by_speech, _ = np.unique([labels.session, labels.speech], axis=1)
    session_speech_counts = np.bincount(session_by_speech)
    speech_item_counts = np.bincount(labels.speech)
    return np.asarray(1 / np.sqrt(session_speech_counts[labels.session]) / speech_item_counts[labels.speech])


def find_clusters(embeddings: np.ndarray, labels: Labels, calibration: Calibration) -> list[Cluster]:
    """Return each person's clusters with the most evidence, labeled with their identities.

    Args:
        embeddings: L2-normalized, shape (item_count, dimension).
        labels: The items' labels.
        calibration: The score distributions of `embeddings`.
    """
    low_genuine_score = calibration.genuine_median - GENUINE_DEVIATIONS * calibration.genuine_deviation
    cluster_threshold = max(
        min(low_genuine_score, calibration.to_similarity(MAX_CLUSTER_Z_SCORE)),
        calibration.to_similarity(MIN_CLUSTER_Z_SCORE),
    )
    identity_threshold = max(min(low_genuine_score, calibration.to_similarity(MAX_IDENTITY_Z_SCORE)), cluster_threshold)

    weights = compute_evidence_weights(labels)
    person_clusters: list[tuple[int, np.ndarray, int]] = []
    for person, person_items in enumerate(group_indices(labels.person)):
        stride = math.ceil(len(person_items) / MAX_CLUSTERED_ITEMS)
        sample = person_items[np.argsort(labels.speech[person_items], kind="stable")][::stride]
        cluster_labels = _cluster_by_average_linkage(embeddings[sample], cluster_threshold)
        member_groups = [sample[positions] for positions in group_indices(cluster_labels)]
        member_groups.sort(key=lambda members: -weights[members].sum())
        person_clusters += [(person, members, stride) for members in member_groups[:MAX_CLUSTERS_PER_PERSON]]

    embedding_sums = np.stack([embeddings[members].sum(0) for _, members, _ in person_clusters])
    cluster_sizes = np.array([len(members) for _, members, _ in person_clusters], np.float32)
    gains = calibration.compute_cluster_gains(embedding_sums, cluster_sizes)
    centroids = embedding_sums * (gains / cluster_sizes)[:, None]
    identities = _cluster_connected_components(centroids, identity_threshold).tolist()
    return [
        Cluster(person, members, stride, identity)
        for (person, members, stride), identity in zip(person_clusters, identities, strict=True)
    ]


def _cluster_by_average_linkage(vectors: np.ndarray, threshold: float) -> np.ndarray:
    """Return a cluster index for each row of `vectors`, merging while the mean similarity is at least `threshold`.

    The rows can be centroids: the dot product of two means of unit vectors is their mean cosine similarity.
    """
    if len(vectors) < 2:
        return np.zeros(len(vectors), int)
    distances = squareform(np.maximum(1 - vectors @ vectors.T, 0), checks=False)
    return np.asarray(fcluster(linkage(distances, "average"), 1 - threshold, "distance") - 1)


def _cluster_connected_components(vectors: np.ndarray, threshold: float) -> np.ndarray:
    """Compute the clusters of `_cluster_by_average_linkage` without the dense distance matrix.

    No cluster spans two components of the graph whose edges are the pairs that reach `threshold`.
    """
    adjacency = sparse.vstack(
        [
            sparse.csr_array(vectors[block_start : block_start + BLOCK_SIZE] @ vectors.T >= threshold)
            for block_start in range(0, len(vectors), BLOCK_SIZE)
        ]
    )
    _, component_labels = connected_components(adjacency, directed=False)
    cluster_labels, cluster_count = np.zeros(len(vectors), int), 0
    for members in group_indices(component_labels):
        cluster_labels[members] = cluster_count + _cluster_by_average_linkage(vectors[members], threshold)
        cluster_count = cluster_labels[members].max() + 1
    return cluster_labels
