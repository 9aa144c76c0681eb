import pytest

from mmid.errors import ItemError
from mmid.manifest.segment import Segment
from mmid.signs.bounding_box import BoundingBox, clip_bbox, parse_bbox


def make_segment(*bbox_cells):
    return Segment("/hand.png", extra=dict(zip("xywh", bbox_cells, strict=False)))


def test_bbox_is_clipped_to_image_and_accepts_decimal_commas():
    assert clip_bbox(parse_bbox(make_segment("-5", "10,5", "30", "100")), 64, 48) == BoundingBox(0, 10.5, 25, 37.5)
    assert parse_bbox(make_segment()) is None


@pytest.mark.parametrize(
    ("cells", "expected_code"),
    [
        (("1", "2", "3"), "invalid_bbox"),
        (("1", "2", "nan", "4"), "invalid_bbox"),
        (("0.1", "0.1", "0.5", "0.5"), "empty_bbox"),
        (("70", "0", "10", "10"), "empty_bbox"),
    ],
)
def test_invalid_bbox_is_an_item_error(cells, expected_code):
    with pytest.raises(ItemError) as error_info:
        clip_bbox(parse_bbox(make_segment(*cells)), 64, 48)
    assert error_info.value.code == expected_code
