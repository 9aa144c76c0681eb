"""Label cleaning by consensus: every person's items are evidence, and there is no threshold to tune.

1. Random pairs of items give the impostor and genuine score distributions (`calibration`).
2. Each person's items are clustered, and everyone's clusters are linked into identities (`clustering`).
3. Each identity is assigned to at most one person, whose subcenters it supplies (`assignment`).
4. An item is rejected if it scores too low against its person's subcenters, or higher against another's (`margins`).
5. Given faces and voices, each modality's margins on a speech adjust steps 3 and 4 of the other (`cross_modal`).
"""

from itertools import pairwise

import numpy as np

from mmid.dataset.cleaning.calibration import calibrate_scores
from mmid.dataset.cleaning.clustering import find_clusters
from mmid.dataset.cleaning.cross_modal import apply_support, compute_support, reject_false_duplicates
from mmid.dataset.cleaning.embedding_set import EmbeddingSet, get_speech_key
from mmid.dataset.cleaning.labels import encode_labels
from mmid.dataset.cleaning.margins import MarginResult, ModalityEvidence, compute_margins
from mmid.dataset.cleaning.reasons import CleaningReason
from mmid.dataset.cleaning.result import CleaningResult
from mmid.manifest.text import format_names


def clean_by_consensus(embedding_sets: list[EmbeddingSet], seed: int) -> list[CleaningResult]:
    """Decide which items to reject.

    Args:
        embedding_sets: One modality, or faces and then voices.
        seed: Seed of the pairs that calibrate the scores.

    Returns:
        A result for each of `embedding_sets`.
    """
    distinct_indices = [_find_distinct_items(embedding_set) for embedding_set in embedding_sets]
    modalities = _gather_evidence(embedding_sets, distinct_indices, seed)
    results = [compute_margins(evidence) for evidence in modalities]
    if len(modalities) == 2:
        faces, voices = modalities
        face_support = compute_support(voices, results[1].margins, faces)
        voice_support = compute_support(faces, results[0].margins, voices)
        face_result = apply_support(compute_margins(faces, face_support), face_support)
        voice_result = apply_support(compute_margins(voices, voice_support), voice_support)
        results = [reject_false_duplicates(faces, face_result, voices, voice_result), voice_result]

    cleaning_results = []
    for embedding_set, indices, evidence, result in zip(
        embedding_sets, distinct_indices, modalities, results, strict=True
    ):
        reasons = np.full(len(embedding_set.items), CleaningReason.DUPLICATE)
        reasons[indices] = _reject_copies_across_people(embedding_set, indices, result)
        nearest_impostor = np.full(len(embedding_set.items), -1)
        nearest_impostor[indices] = result.nearest_impostor
        notes = _list_notes(embedding_set, result, is_weak=evidence.calibration.is_weak)
        cleaning_results.append(CleaningResult(reasons, nearest_impostor, notes))
    return cleaning_results


def _find_distinct_items(embedding_set: EmbeddingSet) -> np.ndarray:
    """Return the index of the first copy of each content under each person. Further copies add no evidence."""
    keys = ((item.content_key, item.person) for item in embedding_set.items)
    return np.flatnonzero([True, *(key != previous_key for previous_key, key in pairwise(keys))])


def _gather_evidence(
    embedding_sets: list[EmbeddingSet], distinct_indices: list[np.ndarray], seed: int
) -> list[ModalityEvidence]:
    """Calibrate and cluster the distinct items of each modality."""
    shared_people = _encode_shared_labels([embedding_set.people for embedding_set in embedding_sets])
    shared_speeches = _encode_shared_labels(
        [[get_speech_key(item) for item in embedding_set.items] for embedding_set in embedding_sets]
    )
    modalities = []
    for embedding_set, indices, people, speeches in zip(
        embedding_sets, distinct_indices, shared_people, shared_speeches, strict=True
    ):
        embeddings, labels = embedding_set.embeddings, embedding_set.labels
        if len(indices) < len(embeddings):  # indexing copies the largest array of the run
            embeddings, labels = embeddings[indices], labels.select(indices)
        calibration = calibrate_scores(embeddings, labels, seed, is_handcrafted=embedding_set.is_handcrafted)
        clusters = [] if calibration.is_weak else find_clusters(embeddings, labels, calibration)
        are_video_frames = embedding_set.modality == "face" and all(
            item.segment.source_start is not None for item in embedding_set.items
        )
        modalities.append(
            ModalityEvidence(embeddings, labels, calibration, clusters, are_video_frames, people, speeches[indices])
        )
    return modalities


def _encode_shared_labels(label_lists: list[list[str]]) -> list[np.ndarray]:
    """Encode several lists of labels so that equal labels have one index in all of them."""
    _, encoded_labels = encode_labels([label for labels in label_lists for label in labels])
    return np.split(encoded_labels, np.cumsum([len(labels) for labels in label_lists])[:-1])


def _reject_copies_across_people(embedding_set: EmbeddingSet, indices: np.ndarray, result: MarginResult) -> np.ndarray:
    """Return `result.reasons`, with content that is kept under several people kept only where its margin is highest."""
    reasons = result.reasons.copy()
    ranking = np.argsort(-result.margins, kind="stable")
    kept_positions = ranking[reasons[ranking] == CleaningReason.NONE]
    kept_contents = set()
    for position, item_index in zip(kept_positions.tolist(), indices[kept_positions].tolist(), strict=True):
        content_key = embedding_set.items[item_index].content_key
        if content_key in kept_contents:
            reasons[position] = CleaningReason.DUPLICATE
        kept_contents.add(content_key)
    return reasons


def _list_notes(embedding_set: EmbeddingSet, result: MarginResult, *, is_weak: bool) -> list[str]:
    modality, people = embedding_set.modality, embedding_set.people
    notes = []
    if is_weak:
        notes.append(
            f"the {modality} embeddings separate these people poorly, or there are too few; "
            "only items that clearly match another person are rejected"
        )
    for primary_person, duplicate_person in result.duplicate_identities:
        notes.append(
            f"by {modality}, {people[primary_person]} and {people[duplicate_person]} may be one person; both are kept"
        )
    if result.ambiguous_people:
        names = format_names(people[person] for person in result.ambiguous_people)
        notes.append(f"people with no dominant identity, whose {modality}s are all rejected: {names}")
    return notes
