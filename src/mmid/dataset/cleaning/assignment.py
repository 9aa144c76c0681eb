"""Assignment of identities to people, solved for all people at once.

An identity goes to the person whose items it dominates most, and scores less the more it occurs under other labels.
Each person is then represented by subcenters: the items of that identity, and of any variants such as a new beard.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from mmid.dataset.cleaning.calibration import Calibration
from mmid.dataset.cleaning.clustering import Cluster, compute_evidence_weights
from mmid.dataset.cleaning.labels import Labels

# Evidence, in sessions, added to each person's total, so that a person with few items cannot outscore one with many.
PRIOR_EVIDENCE = 2.0
CONTRADICTED_WEIGHT = 0.1  # factor on the evidence of a speech with negative cross-modal support
# With less than this fraction of the evidence of the person's main identity, an identity is not a candidate.
MIN_EVIDENCE_RATIO = 0.15
# A second identity with this fraction of the assigned identity's score makes the person ambiguous.
AMBIGUITY_RATIO = 0.65
# An identity is specific to a person who holds more than this fraction of its evidence.
MIN_EXCLUSIVITY = 0.5
# A duplicate ID has this much evidence, in sessions, and no other identity above this fraction of its main one's.
MIN_DUPLICATE_EVIDENCE = 1.99
MAX_DUPLICATE_NOISE_RATIO = 0.35
# The score of assigning no identity: for a person with one session, its decay per further session, and its floor.
UNASSIGNED_SCORE = 0.1
UNASSIGNED_SCORE_DECAY = 0.3
MIN_UNASSIGNED_SCORE = 0.005
# What makes a cluster a variant of the assigned identity: a z-score, or in separate sessions a lower one or support.
VARIANT_Z_SCORE = 2.0
SESSION_VARIANT_Z_SCORE = 1.2
SESSION_VARIANT_SUPPORT = 0.5


@dataclass(frozen=True, eq=False)
class Candidate:
    """The items of one identity under one person's label."""

    identity: int
    item_indices: np.ndarray
    evidence: float  # in sessions
    exclusivity: float  # this person's fraction of the identity's total evidence
    score: float


@dataclass
class IdentityAssignment:
    """The subcenters that represent each person, and the people who could not be assigned an identity of their own."""

    item_subcenters: np.ndarray  # shape (item_count,); -1 for an item in no subcenter
    subcenter_people: list[int] = field(default_factory=list)
    duplicate_identities: list[tuple[int, int]] = field(default_factory=list)  # (primary person, duplicate ID)
    ambiguous_people: list[int] = field(default_factory=list)  # their items have no dominant identity

    def add_subcenter(self, person: int, item_indices: np.ndarray) -> None:
        self.item_subcenters[item_indices] = len(self.subcenter_people)
        self.subcenter_people.append(person)


def assign_identities(
    embeddings: np.ndarray, labels: Labels, calibration: Calibration, clusters: list[Cluster], support: np.ndarray
) -> IdentityAssignment:
    """Assign at most one identity to each person, and select each person's subcenters.

    Args:
        embeddings: L2-normalized, shape (item_count, dimension).
        labels: The items' labels.
        calibration: The score distributions of `embeddings`.
        clusters: The result of `find_clusters`.
        support: Cross-modal support for each item's speech, from -1 to 1, shape (item_count,).
    """
    weights = compute_evidence_weights(labels) * np.where(support < 0, CONTRADICTED_WEIGHT, 1)
    person_evidence = np.bincount(labels.person, weights)
    candidates_by_person = _list_candidates(clusters, weights, person_evidence)
    duplicate_people = _find_duplicate_people(candidates_by_person)
    matches = _match_candidates(
        [[] if person in duplicate_people else candidates for person, candidates in enumerate(candidates_by_person)],
        person_evidence,
    )
    identity_people = {candidate.identity: person for person, candidate in matches.items()}

    assignment = IdentityAssignment(np.full(len(weights), -1))
    for person, candidates in enumerate(candidates_by_person):
        if person in duplicate_people and candidates[0].identity in identity_people:
            assignment.duplicate_identities.append((identity_people[candidates[0].identity], person))
            assignment.add_subcenter(person, candidates[0].item_indices)
            continue
        if person not in matches:
            assignment.ambiguous_people.append(person)
            continue
        match = matches[person]
        unassigned = [candidate for candidate in candidates if candidate.identity not in identity_people]
        variants = [
            candidate
            for candidate in unassigned
            if _is_variant(candidate.item_indices, match.item_indices, embeddings, labels, calibration, support)
        ]
        competitors = [candidate for candidate in unassigned if candidate not in variants]
        if any(competitor.score >= AMBIGUITY_RATIO * match.score for competitor in competitors):
            assignment.ambiguous_people.append(person)
            continue
        assignment.add_subcenter(person, match.item_indices)
        for variant in variants:
            if variant.exclusivity > MIN_EXCLUSIVITY:
                assignment.add_subcenter(person, variant.item_indices)
    return assignment


def _list_candidates(
    clusters: list[Cluster], weights: np.ndarray, person_evidence: np.ndarray
) -> list[list[Candidate]]:
    """Return, for each person, the identities that could be theirs, in descending order of evidence."""
    identity_items_by_person: list[defaultdict[int, list[int]]] = [defaultdict(list) for _ in person_evidence]
    pair_evidence: defaultdict[tuple[int, int], float] = defaultdict(float)
    identity_evidence: defaultdict[int, float] = defaultdict(float)
    for cluster in clusters:
        evidence = cluster.sampling_stride * weights[cluster.item_indices].sum()
        identity_items_by_person[cluster.person][cluster.identity] += cluster.item_indices.tolist()
        pair_evidence[cluster.person, cluster.identity] += evidence
        identity_evidence[cluster.identity] += evidence

    candidates_by_person = []
    for person, identity_items in enumerate(identity_items_by_person):
        candidates = []
        for identity, item_indices in identity_items.items():
            evidence = pair_evidence[person, identity]
            exclusivity = evidence / identity_evidence[identity]
            score = evidence / (person_evidence[person] + PRIOR_EVIDENCE) * exclusivity**0.5
            candidates.append(Candidate(identity, np.array(item_indices), evidence, exclusivity, score))
        candidates.sort(key=lambda candidate: -candidate.evidence)
        candidates_by_person.append(_drop_minor_candidates(candidates))
    return candidates_by_person


def _drop_minor_candidates(candidates: list[Candidate]) -> list[Candidate]:
    """Drop the candidates with little evidence relative to the first. A single item needs a higher ratio."""
    major_candidates = []
    for candidate in candidates:
        min_ratio = MIN_EVIDENCE_RATIO if len(candidate.item_indices) > 1 else AMBIGUITY_RATIO
        if candidate.evidence >= min_ratio * candidates[0].evidence:
            major_candidates.append(candidate)
    return major_candidates


def _find_duplicate_people(candidates_by_person: list[list[Candidate]]) -> set[int]:
    """Find the duplicate IDs of identities that dominate several people, none of whom has a specific other identity."""
    dominated_people: defaultdict[int, list[tuple[int, float]]] = defaultdict(list)
    for person, (main_candidate, *minor_candidates) in enumerate(candidates_by_person):
        max_noise_evidence = MAX_DUPLICATE_NOISE_RATIO * main_candidate.evidence
        if all(
            candidate.exclusivity <= MIN_EXCLUSIVITY and candidate.evidence <= max_noise_evidence
            for candidate in minor_candidates
        ):
            dominated_people[main_candidate.identity].append((person, main_candidate.evidence))

    duplicate_people = set()
    for people in dominated_people.values():
        (_, primary_evidence), *secondary_people = sorted(people, key=lambda entry: -entry[1])
        # One speech with the camera on the chair also dominates a person who has no other speech.
        min_evidence = min(MIN_DUPLICATE_EVIDENCE, primary_evidence / 2)
        duplicate_people |= {person for person, evidence in secondary_people if evidence >= min_evidence}
    return duplicate_people


def _match_candidates(candidates_by_person: list[list[Candidate]], person_evidence: np.ndarray) -> dict[int, Candidate]:
    """Find the bipartite matching of people and identities that maximizes the product of the scores."""
    edge_candidates = {
        (person, candidate.identity): candidate
        for person, candidates in enumerate(candidates_by_person)
        for candidate in candidates
    }
    # Each person also has a dummy identity, which means "unassigned". That is unlikely unless they have few sessions.
    first_dummy_identity = max(identity for _, identity in edge_candidates) + 1
    dummy_edges = [(person, first_dummy_identity + person) for person in range(len(candidates_by_person))]
    dummy_scores = UNASSIGNED_SCORE * UNASSIGNED_SCORE_DECAY ** (person_evidence - 1).clip(0)
    dummy_scores = np.maximum(dummy_scores, MIN_UNASSIGNED_SCORE)

    log_scores = np.log([*(candidate.score for candidate in edge_candidates.values()), *dummy_scores])
    edge_weights = log_scores - log_scores.min() + 1  # positive, since a zero would mean no edge
    biadjacency = sparse.csr_array((edge_weights, np.array([*edge_candidates, *dummy_edges]).T))
    people, identities = min_weight_full_bipartite_matching(biadjacency, maximize=True)
    return {
        person: edge_candidates[person, identity]
        for person, identity in zip(people.tolist(), identities.tolist(), strict=True)
        if identity < first_dummy_identity
    }


def _is_variant(
    candidate_items: np.ndarray,
    assigned_items: np.ndarray,
    embeddings: np.ndarray,
    labels: Labels,
    calibration: Calibration,
    support: np.ndarray,
) -> bool:
    """Whether `candidate_items` show the identity of `assigned_items` with another appearance or channel."""
    similarity = embeddings[assigned_items].mean(0) @ embeddings[candidate_items].mean(0)
    spans_speeches = np.ptp(labels.speech[candidate_items]) > 0
    if similarity >= calibration.to_similarity(VARIANT_Z_SCORE) and spans_speeches:
        return True
    # A beard or a microphone changes between sessions, never within one.
    sessions = set(labels.session[candidate_items].tolist())
    has_separate_sessions = (
        labels.has_session[candidate_items].all()
        and len(sessions) > 1
        and sessions.isdisjoint(labels.session[assigned_items].tolist())
    )
    is_related = similarity >= calibration.to_similarity(SESSION_VARIANT_Z_SCORE)
    return bool(has_separate_sessions and (is_related or support[candidate_items].mean() > SESSION_VARIANT_SUPPORT))
