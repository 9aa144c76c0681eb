"""The bounding box of a hand, and its columns in a table."""

import re
from typing import NamedTuple

from mmid.errors import ItemError
from mmid.manifest.segment import Segment

BBOX_COLUMNS = ("x", "y", "w", "h")
MIN_BBOX_PIXELS = 2

_COORDINATE_PATTERN = re.compile(r"-?\d{1,6}([.,]\d+)?")


class BoundingBox(NamedTuple):
    """The top-left corner and the size, in pixels."""

    left: float
    top: float
    width: float
    height: float


def has_bbox(segment: Segment) -> bool:
    """Check whether the segment declares a bounding box, valid or not, by its cell `w`."""
    return bool(segment.get_cell("w"))


def parse_bbox(segment: Segment) -> BoundingBox | None:
    """Parse the cells x, y, w and h. Return None if all four are empty."""
    cells = [segment.get_cell(column).strip() for column in BBOX_COLUMNS]
    if not any(cells):
        return None
    if not all(_COORDINATE_PATTERN.fullmatch(cell) for cell in cells):
        raise ItemError(
            f"has the invalid bounding box {' '.join(cell or '?' for cell in cells)}; x, y, w and h must be pixels",
            code="invalid_bbox",
        )
    return BoundingBox(*(float(cell.replace(",", ".")) for cell in cells))


def clip_bbox(bbox: BoundingBox, image_width: int, image_height: int) -> BoundingBox:
    """Intersect `bbox` with the image. Raises `ItemError` if a side is then below `MIN_BBOX_PIXELS`."""
    right, bottom = min(bbox.left + bbox.width, image_width), min(bbox.top + bbox.height, image_height)
    left, top = max(bbox.left, 0), max(bbox.top, 0)
    if min(right - left, bottom - top) < MIN_BBOX_PIXELS:
        raise ItemError(
            f"has a bounding box that is outside the image or smaller than {MIN_BBOX_PIXELS} pixels; "
            "x, y, w and h must be pixels",
            code="empty_bbox",
        )
    return BoundingBox(left, top, right - left, bottom - top)
