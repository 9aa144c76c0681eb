"""The reasons for which `clean` rejects an item, and their text in `rejected.csv`."""

from enum import IntEnum


class CleaningReason(IntEnum):
    """Why an item is rejected. The algorithms return arrays of these values; only their text is stored."""

    NONE = 0  # the item is kept
    OVERRIDE = 1
    DUPLICATE = 2

    # --method consensus
    OUTLIER = 3
    MISFILED = 4
    AMBIGUOUS_IDENTITY = 5
    CROSS_MODAL_CONFLICT = 6

    # --method thresholds
    LOW_PERSON_MEAN = 7
    LOW_ITEM_MEAN = 8
    LESS_SIMILAR_CLUSTER = 9


_REASON_TEXTS = {
    CleaningReason.NONE: "",
    CleaningReason.OVERRIDE: "the overrides reject it",
    CleaningReason.DUPLICATE: "it is an exact duplicate",
    CleaningReason.OUTLIER: "it is an outlier among the person's items",
    CleaningReason.AMBIGUOUS_IDENTITY: "the person's items have no dominant identity",
    CleaningReason.LOW_PERSON_MEAN: "the person's mean similarity is too low",
    CleaningReason.LOW_ITEM_MEAN: "its mean similarity is too low",
    CleaningReason.LESS_SIMILAR_CLUSTER: "it is in the less similar cluster",
}


def format_reason(reason: CleaningReason, modality: str, nearest_impostor: str) -> str:
    """Return the `reason` cell of an item of `modality`, which is empty if the item is kept."""
    if reason is CleaningReason.MISFILED:
        return format_misfiled_reason(nearest_impostor)
    if reason is CleaningReason.CROSS_MODAL_CONFLICT:
        other_modality = "voice" if modality == "face" else "face"
        return f"its score is marginal, and the {other_modality} of its speech contradicts the label"
    return _REASON_TEXTS[reason]


def format_misfiled_reason(person: str) -> str:
    """Return the reason of an item that matches `person`. It is a stored format: `forget` searches tables for it."""
    return f"it is more like {person}"
