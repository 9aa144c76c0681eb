"""Decision margins within one modality: by how much each item's genuine score exceeds the score required of it.

All scores and margins are z-scores (see `calibration`). An item with a negative margin is rejected.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mmid.dataset.cleaning.assignment import IdentityAssignment, assign_identities
from mmid.dataset.cleaning.calibration import MIN_RELIABLE_PERSON_COUNT, Calibration
from mmid.dataset.cleaning.clustering import Cluster
from mmid.dataset.cleaning.labels import Labels
from mmid.dataset.cleaning.reasons import CleaningReason
from mmid.dataset.cleaning.similarity import BLOCK_SIZE, SimilarityScores, compute_similarity_scores

ACCEPT_Z_SCORE = 2.6  # the genuine score required of an item whose nearest impostor is typical
TYPICAL_IMPOSTOR_Z_SCORE = 2.7  # that of the nearest of many other people
# The required score moves by this fraction of the nearest impostor's excess over the typical score.
IMPOSTOR_WEIGHT = 0.5
MIN_IMPOSTOR_EXCESS = -0.5
# An item is rejected if its nearest impostor outscores its own person by more.
MAX_IMPOSTOR_LEAD = 1.0
MAX_IMPOSTOR_LEAD_IF_WEAK = 1.5
# Above this score, a rejected item is reported as the impostor's rather than as an outlier.
MISFILED_Z_SCORE = TYPICAL_IMPOSTOR_Z_SCORE + 1.5
MIN_LONG_SPEECH_FRAMES = 5


@dataclass(frozen=True)
class ModalityEvidence:
    """One modality's distinct items, calibrated and clustered."""

    embeddings: np.ndarray  # L2-normalized, shape (item_count, dimension)
    labels: Labels
    calibration: Calibration
    clusters: list[Cluster]  # empty if the calibration is weak
    are_video_frames: bool
    # Indices that are common to both modalities, of shapes (person_count,) and (item_count,).
    shared_person_indices: np.ndarray
    shared_speech_indices: np.ndarray


@dataclass(frozen=True)
class MarginResult:
    """The decisions on one modality. Each array has shape (item_count,)."""

    reasons: np.ndarray  # `CleaningReason` values
    nearest_impostor: np.ndarray  # person indices
    margins: np.ndarray  # NaN where there is no evidence
    duplicate_identities: list[tuple[int, int]] = field(default_factory=list)  # (primary person, duplicate ID)
    ambiguous_people: list[int] = field(default_factory=list)


def compute_margins(evidence: ModalityEvidence, support: np.ndarray | None = None) -> MarginResult:
    """Assign identities to people, and score each item against everyone's subcenters.

    Args:
        evidence: The modality's items.
        support: Cross-modal support for each item's speech, from -1 to 1, shape (item_count,). Here it affects
            only the assignment; `apply_support` adds it to the margins.
    """
    if evidence.calibration.is_weak:
        return _compute_weak_margins(evidence)
    embeddings, labels, calibration = evidence.embeddings, evidence.labels, evidence.calibration
    if support is None:
        support = np.zeros(len(embeddings))
    assignment = assign_identities(embeddings, labels, calibration, evidence.clusters, support)
    scores = _score_against_subcenters(evidence, assignment)
    genuine, impostor = calibration.to_z_scores(scores.genuine), calibration.to_z_scores(scores.impostor)

    # An item that is similar to many people needs a higher genuine score.
    required = ACCEPT_Z_SCORE + IMPOSTOR_WEIGHT * np.maximum(impostor - TYPICAL_IMPOSTOR_Z_SCORE, MIN_IMPOSTOR_EXCESS)
    with np.errstate(invalid="ignore"):  # with no subcenter and no impostor, both scores are -inf
        genuine_lead = genuine - impostor
        margins = np.minimum(genuine - required, genuine_lead + MAX_IMPOSTOR_LEAD)
        if evidence.are_video_frames and 1 < labels.person_count < MIN_RELIABLE_PERSON_COUNT:
            # Few people calibrate too coarsely to separate a turned head from an impostor, so a clear lead suffices.
            is_isolated = _find_isolated_frames(labels, evidence.clusters)
            margins = np.where(is_isolated, np.fmax(margins, genuine_lead - MAX_IMPOSTOR_LEAD), margins)

    is_misfiled = (impostor > genuine + MAX_IMPOSTOR_LEAD) & (impostor > MISFILED_Z_SCORE)
    reasons = np.where(is_misfiled, CleaningReason.MISFILED, CleaningReason.OUTLIER)
    reasons = np.where(margins < 0, reasons, CleaningReason.NONE)
    is_ambiguous = np.isin(labels.person, assignment.ambiguous_people)
    reasons[is_ambiguous] = CleaningReason.AMBIGUOUS_IDENTITY
    margins[is_ambiguous] = np.nan
    return MarginResult(
        reasons, scores.nearest_impostor, margins, assignment.duplicate_identities, assignment.ambiguous_people
    )


def _compute_weak_margins(evidence: ModalityEvidence) -> MarginResult:
    """Without clusters, reject only the items that score much higher against another person."""
    calibration = evidence.calibration
    scores = compute_similarity_scores(evidence.embeddings, evidence.labels.person)
    impostor_lead = (scores.impostor - scores.genuine) / calibration.impostor_deviation
    margins = np.where(scores.impostor > calibration.impostor_median, MAX_IMPOSTOR_LEAD_IF_WEAK - impostor_lead, np.nan)
    reasons = np.where(margins < 0, CleaningReason.MISFILED, CleaningReason.NONE)
    return MarginResult(reasons, scores.nearest_impostor, margins)


def _find_isolated_frames(labels: Labels, clusters: list[Cluster]) -> np.ndarray:
    """Mask the frames of long speeches that share no cluster. A cutaway spans frames, so most show a turned head."""
    is_isolated = np.bincount(labels.speech)[labels.speech] >= MIN_LONG_SPEECH_FRAMES
    for cluster in clusters:
        if len(cluster.item_indices) > 1:
            is_isolated[cluster.item_indices] = False
    return np.asarray(is_isolated)


def _score_against_subcenters(evidence: ModalityEvidence, assignment: IdentityAssignment) -> SimilarityScores:
    """Score each item against the nearest subcenter of its own person, and the nearest of any other person.

    A score is a gain-normalized mean cosine similarity that leaves the item itself out. It is -inf if there is no
    such subcenter, and NaN for the only member of one. Duplicate IDs count as one person.
    """
    embeddings, labels, item_subcenters = evidence.embeddings, evidence.labels, assignment.item_subcenters
    item_count = len(embeddings)
    genuine, impostor = np.full(item_count, np.nan), np.full(item_count, -np.inf)
    nearest_impostor = np.full(item_count, -1)
    if not assignment.subcenter_people:
        return SimilarityScores(genuine, nearest_impostor, impostor)

    subcenter_people = np.array(assignment.subcenter_people)
    members = np.flatnonzero(item_subcenters >= 0)
    membership = sparse.csr_array(
        (np.ones(len(members), np.float32), (item_subcenters[members], members)), (len(subcenter_people), item_count)
    )
    embedding_sums = membership @ embeddings
    subcenter_sizes = np.bincount(item_subcenters[members]).astype(np.float32)
    gains = evidence.calibration.compute_cluster_gains(embedding_sums, subcenter_sizes)
    centroids = embedding_sums * (gains / subcenter_sizes)[:, None]
    primary_people = np.arange(labels.person_count)
    for primary_person, duplicate_person in assignment.duplicate_identities:
        primary_people[duplicate_person] = primary_person

    for block_start in range(0, item_count, BLOCK_SIZE):
        block = slice(block_start, block_start + BLOCK_SIZE)
        scores = embeddings[block] @ centroids.T
        member_rows = np.flatnonzero(item_subcenters[block] >= 0)
        subcenters = item_subcenters[block][member_rows]
        sizes = subcenter_sizes[subcenters]
        with np.errstate(divide="ignore", invalid="ignore"):  # a subcenter of one item
            leave_one_out_scores = (scores[member_rows, subcenters] * sizes - gains[subcenters]) / (sizes - 1)
        scores[member_rows, subcenters] = np.where(sizes > 1, leave_one_out_scores, np.nan)
        is_genuine = primary_people[subcenter_people] == primary_people[labels.person[block], None]
        genuine[block] = np.max(scores, 1, where=is_genuine, initial=-np.inf)
        scores[is_genuine] = -np.inf
        impostor[block], nearest_impostor[block] = scores.max(1), subcenter_people[scores.argmax(1)]
    return SimilarityScores(genuine, nearest_impostor, impostor)
