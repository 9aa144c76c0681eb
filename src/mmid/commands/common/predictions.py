"""The columns in which `predict` and `eval` write a prediction."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmid.manifest.segment import Segment
    from mmid.recognition.inference import Prediction

PREDICTION_COLUMNS = ("predicted", "confidence")


def add_prediction(segment: Segment, prediction: Prediction | None) -> Segment:
    """Return `segment` with the `PREDICTION_COLUMNS`, which are empty if there is no prediction."""
    if prediction is None:
        return segment.with_extra(predicted="", confidence="")
    return segment.with_extra(predicted=prediction.label, confidence=f"{prediction.confidence:.4f}")
