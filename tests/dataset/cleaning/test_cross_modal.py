import numpy as np

from mmid.dataset.cleaning.cross_modal import apply_support
from mmid.dataset.cleaning.margins import MarginResult
from mmid.dataset.cleaning.reasons import CleaningReason


def test_support_changes_only_marginal_decisions():
    margins, support = np.array([-0.1, 0.1, -5, 5]), np.array([1.0, -1, 1, -1])
    reasons = np.where(margins < 0, CleaningReason.OUTLIER, CleaningReason.NONE)
    result = apply_support(MarginResult(reasons, np.zeros(4, int), margins), support)
    assert result.reasons.tolist() == [
        CleaningReason.NONE,
        CleaningReason.CROSS_MODAL_CONFLICT,
        CleaningReason.OUTLIER,
        CleaningReason.NONE,
    ]
