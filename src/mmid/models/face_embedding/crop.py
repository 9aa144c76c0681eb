"""The geometry of the aligned face crops that every face embedding model takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmid.media.image import ImageArray

FACE_PIXELS = 112  # the input size of ArcFace networks
MARGIN_PIXELS = 24
CROP_PIXELS = FACE_PIXELS + 2 * MARGIN_PIXELS


def remove_margin(crop: ImageArray) -> ImageArray:
    """Return a view of the central (FACE_PIXELS, FACE_PIXELS) region of a (CROP_PIXELS, CROP_PIXELS) crop."""
    return crop[MARGIN_PIXELS:-MARGIN_PIXELS, MARGIN_PIXELS:-MARGIN_PIXELS]
