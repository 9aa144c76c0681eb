"""The stored form of training samples, and the leakage check."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.errors import MmidError
from mmid.evaluation.leakage import TrainingSample, check_leakage
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment

INTERVALS = st.tuples(st.integers(0, 30), st.integers(1, 10)).map(lambda pair: (float(pair[0]), float(sum(pair))))


def make_item(fingerprint="abc", **fields):
    return Item.from_segment(Segment("a.wav", person="007", **fields), fingerprint)


def has_leakage(training_items, test_item):
    try:
        check_leakage([TrainingSample.from_item(item, "train") for item in training_items], [test_item], "model")
    except MmidError:
        return True
    return False


def test_training_sample_matches_stored_format():
    item = make_item(session="s1", speech="sp1", source_id="src", source_start=10.0, source_end=13.0)
    stored_json = (
        b'{"split":"train","split_by":"session","person":"007",'
        b'"units":{"session":"1b7b4d92dafcfec1","speech":"3385d85ce22b28ea"},'
        b'"spans":[["voice:abc",0.0,null],["voice:src",10.0,13.0]]}'
    )
    assert msgspec.json.encode(TrainingSample.from_item(item, "train")) == stored_json
    assert msgspec.json.decode(stored_json, type=TrainingSample).content_key == item.content_key == "voice:abc:0.0:inf"


@given(st.lists(INTERVALS, max_size=6), INTERVALS)
def test_content_leaks_exactly_when_intervals_overlap(training_intervals, test_interval):
    training_items = [make_item(start=start, end=end, session="s1") for start, end in training_intervals]
    test_start, test_end = test_interval
    expected = any(start < test_end and test_start < end for start, end in training_intervals)
    assert has_leakage(training_items, make_item(start=test_start, end=test_end, session="s2")) == expected


@pytest.mark.parametrize(
    ("training_split_by", "test_split_by", "test_speech", "expected"),
    [
        ("session", "item", "second", True),
        ("item", "session", "second", True),
        ("speech", "speech", "second", False),
        ("speech", "item", "first", True),
        ("item", "item", "first", False),
    ],
)
def test_stricter_split_level_decides_group_leakage(training_split_by, test_split_by, test_speech, expected):
    training_item = make_item("abc", session="s1", speech="first", declared_split_by=training_split_by)
    test_item = make_item("def", session="s1", speech=test_speech, declared_split_by=test_split_by)
    assert has_leakage([training_item], test_item) == expected
