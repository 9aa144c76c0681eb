"""Cross-modal support: the faces of a speech are evidence for the label of its voices, and vice versa."""

from dataclasses import replace

import numpy as np

from mmid.dataset.cleaning.margins import ACCEPT_Z_SCORE, MarginResult, ModalityEvidence
from mmid.dataset.cleaning.reasons import CleaningReason

# The most that support can add to a margin and subtract from it, as z-scores.
MAX_SUPPORT_BONUS = 1.5
MAX_SUPPORT_PENALTY = 2.0
CLEAR_ERROR_MARGIN = -1  # below it, an item counts as a label error when the modalities' correlation is estimated


def compute_support(source: ModalityEvidence, source_margins: np.ndarray, target: ModalityEvidence) -> np.ndarray:
    """Compute, for each item of `target`, the mean clipped margin of the items of `source` in the same speech.

    Returns:
        Values from -1 to 1, shape (target item count,). It is 0 where `source` has no evidence on the speech.
    """
    if source.calibration.is_weak:  # a weak model's failure to reject an item does not confirm its label
        source_margins = np.minimum(source_margins, 0)
    has_margin = ~np.isnan(source_margins)
    speeches = source.shared_speech_indices[has_margin]
    speech_count = max(source.shared_speech_indices.max(), target.shared_speech_indices.max()) + 1
    margin_sums = np.bincount(speeches, source_margins[has_margin].clip(-1, 1), speech_count)
    item_counts = np.bincount(speeches, minlength=speech_count)
    return np.asarray((margin_sums / item_counts.clip(1))[target.shared_speech_indices])


def apply_support(result: MarginResult, support: np.ndarray) -> MarginResult:
    """Add `support`, of shape (item_count,), to the margins, weighted by how often both modalities are wrong together.

    Where cutaways are frequent, a correct voice says little for a marginal face, and a wrong face little against a
    voice. Both weights are conditional frequencies with Laplace smoothing.
    """
    is_error, is_contradicted = result.margins < CLEAR_ERROR_MARGIN, support < 0
    joint_error_count = (is_error & is_contradicted).sum()
    bonus_weight = (joint_error_count + 1) / ((is_error & (support != 0)).sum() + 2)
    penalty_weight = (joint_error_count + 1) / (is_contradicted.sum() + 2)
    weights = np.where(is_contradicted, MAX_SUPPORT_PENALTY * penalty_weight, MAX_SUPPORT_BONUS * bonus_weight)
    margins = result.margins + support * weights
    reasons = np.where(margins >= 0, CleaningReason.NONE, result.reasons)
    reasons[(margins < 0) & (reasons == CleaningReason.NONE)] = CleaningReason.CROSS_MODAL_CONFLICT
    return replace(result, reasons=reasons, margins=margins)


def reject_false_duplicates(
    faces: ModalityEvidence, face_result: MarginResult, voices: ModalityEvidence, voice_result: MarginResult
) -> MarginResult:
    """Reject the faces of a duplicate ID whose voice differs from the primary person's.

    Two IDs with one face but two voices are two people, and the camera never showed one of them.
    """
    is_voice_kept = voice_result.reasons == CleaningReason.NONE
    voice_people = voices.shared_person_indices[voices.labels.person]

    def has_different_voices(first_person: int, second_person: int) -> bool:
        first_voices = voices.embeddings[is_voice_kept & (voice_people == faces.shared_person_indices[first_person])]
        second_voices = voices.embeddings[is_voice_kept & (voice_people == faces.shared_person_indices[second_person])]
        if voices.calibration.is_weak or not len(first_voices) or not len(second_voices):
            return False
        return bool(first_voices.mean(0) @ second_voices.mean(0) < voices.calibration.to_similarity(ACCEPT_Z_SCORE))

    reasons, nearest_impostor = face_result.reasons.copy(), face_result.nearest_impostor.copy()
    duplicate_identities = []
    for primary_person, duplicate_person in face_result.duplicate_identities:
        if has_different_voices(primary_person, duplicate_person):
            is_duplicate_item = faces.labels.person == duplicate_person
            reasons[is_duplicate_item] = CleaningReason.MISFILED
            nearest_impostor[is_duplicate_item] = primary_person
        else:
            duplicate_identities.append((primary_person, duplicate_person))
    return replace(
        face_result, reasons=reasons, nearest_impostor=nearest_impostor, duplicate_identities=duplicate_identities
    )
