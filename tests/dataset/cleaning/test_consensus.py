"""The consensus method on synthetic embeddings of twelve people with ten items each."""

import numpy as np
import pytest

from mmid.dataset.cleaning.consensus import clean_by_consensus
from mmid.dataset.cleaning.embedding_set import build_embedding_set
from mmid.dataset.cleaning.reasons import CleaningReason
from mmid.dataset.cleaning.result import format_reasons
from support.embedding_sets import make_embedding_set, make_embeddings, make_item

LABELS = np.arange(12).repeat(10)
UNENROLLED_IDENTITY = 30


def replace_identities(identity_by_index):
    return np.array([identity_by_index.get(index, label) for index, label in enumerate(LABELS)])


def get_rejections(result):
    return {index: reason for index, reason in enumerate(result.reasons.tolist()) if reason}


def test_correct_labels_are_kept():
    (result,) = clean_by_consensus([make_embedding_set(LABELS, LABELS)], seed=0)
    assert (get_rejections(result), result.notes) == ({}, [])


def test_misfiled_item_and_outlier_get_distinct_reasons():
    embedding_set = make_embedding_set(LABELS, replace_identities({0: 7, 15: UNENROLLED_IDENTITY}))
    (result,) = clean_by_consensus([embedding_set], seed=0)
    assert get_rejections(result) == {0: CleaningReason.MISFILED, 15: CleaningReason.OUTLIER}
    assert format_reasons(embedding_set, result, {})[0] == "it is more like p07"
    assert format_reasons(embedding_set, result, {0: CleaningReason.NONE})[0] == ""


def test_majority_identity_of_another_person_is_rejected():
    identities = replace_identities(dict.fromkeys(range(6), 7))
    (result,) = clean_by_consensus([make_embedding_set(LABELS, identities)], seed=0)
    assert get_rejections(result) == dict.fromkeys(range(6), CleaningReason.MISFILED)


def test_person_with_two_equal_identities_is_ambiguous():
    identities = replace_identities(dict.fromkeys(range(5), UNENROLLED_IDENTITY))
    (result,) = clean_by_consensus([make_embedding_set(LABELS, identities)], seed=0)
    assert get_rejections(result) == dict.fromkeys(range(10), CleaningReason.AMBIGUOUS_IDENTITY)
    assert result.notes == ["people with no dominant identity, whose faces are all rejected: p00"]


def test_handcrafted_features_reject_misfiled_item_with_note():
    identities = replace_identities({0: 7})
    (result,) = clean_by_consensus([make_embedding_set(LABELS, identities, is_handcrafted=True)], seed=0)
    assert get_rejections(result) == {0: CleaningReason.MISFILED}
    assert "separate these people poorly" in result.notes[0]


def test_duplicate_identity_is_kept_if_voices_also_match():
    identities = replace_identities(dict.fromkeys(range(10, 20), 0))
    embedding_sets = [make_embedding_set(LABELS, identities, modality) for modality in ("face", "voice")]
    for result in clean_by_consensus(embedding_sets, seed=0):
        assert get_rejections(result) == {}
        assert "p00 and p01 may be one person" in result.notes[0]


def test_duplicate_face_identity_is_rejected_if_voices_differ():
    faces = make_embedding_set(LABELS, replace_identities(dict.fromkeys(range(10, 20), 0)))
    face_result, voice_result = clean_by_consensus([faces, make_embedding_set(LABELS, LABELS, "voice")], seed=0)
    assert get_rejections(face_result) == dict.fromkeys(range(10, 20), CleaningReason.MISFILED)
    assert face_result.nearest_impostor[10:20].tolist() == [0] * 10
    assert (get_rejections(voice_result), face_result.notes) == ({}, [])


@pytest.mark.parametrize("seed", range(3))
def test_result_is_independent_of_row_order(seed):
    items = [make_item(index, f"p{label}") for index, label in enumerate(LABELS)]
    embeddings = make_embeddings(replace_identities({3: 4, 50: UNENROLLED_IDENTITY}), noise=1.3)
    order = np.random.default_rng(seed).permutation(len(items))
    (expected,) = clean_by_consensus([build_embedding_set(items, embeddings)], seed)
    (result,) = clean_by_consensus([build_embedding_set([items[index] for index in order], embeddings[order])], seed)
    assert get_rejections(result) == get_rejections(expected) != {}
