import math
import pickle

import pytest

from mmid.choices import SplitBy
from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment


def test_stored_keys_match_format_1():
    item = Item.from_segment(Segment("/a.wav", start=1.5), "f" * 32)
    assert item.content_key == f"voice:{'f' * 32}:1.5:inf"
    assert item.id == "ib4edcca9a51cb944"
    assert item.get_group_key(SplitBy.SPEECH) == f"file:{'f' * 32}\nffffffff-1.5"
    assert item.get_group_key(SplitBy.ITEM) == f"voice:{'f' * 32}:1.5"


def test_clip_is_located_in_its_source_recording():
    segment = Segment("/clip.wav", source="/a.mp4", source_id="abc", source_start=10.0, source_end=13.0)
    file_location, source_location = Item.from_segment(segment, "f").get_locations()
    assert file_location == ("voice:f", (0, math.inf))
    assert source_location == ("voice:abc", (10, 13))


def test_empty_interval_raises_picklable_item_error():
    with pytest.raises(ItemError, match=r"end \(0 s\) is not after start") as raised:
        Item.from_segment(Segment("/a.wav", end=0.0), "f")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (str(error), error.code, error.is_permanent) == (str(raised.value), "empty_interval", True)


def test_interval_splits_into_adjacent_subintervals():
    assert Interval(0, 10).split_at([3, 7]) == [(0, 3), (3, 7), (7, 10)]
    assert Interval(2.0, math.inf).split_at([]) == [(2, math.inf)]
