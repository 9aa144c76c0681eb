"""The result of a cleaning method on one modality."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mmid.dataset.cleaning.embedding_set import EmbeddingSet
from mmid.dataset.cleaning.reasons import CleaningReason, format_reason


@dataclass(frozen=True)
class CleaningResult:
    """A decision on each item of an `EmbeddingSet`. Each array has shape (item_count,)."""

    reasons: np.ndarray  # `CleaningReason` values
    nearest_impostor: np.ndarray  # the person whom a `MISFILED` item matches; otherwise unused
    notes: list[str] = field(default_factory=list)


def format_reasons(
    embedding_set: EmbeddingSet, result: CleaningResult, overridden_reasons: Mapping[int, CleaningReason]
) -> list[str]:
    """Return each item's `reason` cell. `overridden_reasons`, keyed by row index, take precedence over `result`."""
    texts = []
    for item, value, impostor in zip(
        embedding_set.items, result.reasons.tolist(), result.nearest_impostor.tolist(), strict=True
    ):
        reason = overridden_reasons.get(item.row_index, CleaningReason(value))
        texts.append(format_reason(reason, embedding_set.modality, embedding_set.people[impostor]))
    return texts
