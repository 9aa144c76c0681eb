from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.errors import MmidError
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.training.data_splits import assign_splits, build_label_index, select_splits


def make_segments(*splits):
    return [Segment(f"/{index}.jpg", split=split) for index, split in enumerate(splits)]


def test_select_splits_filters_a_split_manifest_and_keeps_an_unsplit_one():
    segments = make_segments("val", "test", "train")
    assert select_splits(segments, ("train", "val")) == [segments[0], segments[2]]
    assert select_splits(make_segments("", ""), ("test",)) == make_segments("", "")


@pytest.mark.parametrize(("splits", "message"), [(("train", ""), "1.jpg has no split"), (("val",), "the test split")])
def test_select_splits_rejects_a_partial_or_missing_split(splits, message):
    with pytest.raises(MmidError, match=message):
        select_splits(make_segments(*splits), ("test",))


@given(people=st.lists(st.sampled_from("abc"), max_size=30), seed=st.integers(0, 100))
def test_assign_splits_validates_a_fifth_of_each_person_in_any_input_order(people, seed):
    items = [Item.from_segment(Segment("/a.jpg", person=person), str(index)) for index, person in enumerate(people)]
    splits = assign_splits(items, seed)
    val_counts = Counter(person for person, split in zip(people, splits, strict=True) if split == "val")
    assert all(val_counts[person] == people.count(person) // 5 for person in "abc")
    assert assign_splits(items[::-1], seed) == splits[::-1]


def test_label_index_is_sorted_and_requires_two_people():
    assert list(build_label_index("bab").items()) == [("a", 0), ("b", 1)]
    with pytest.raises(MmidError, match="1 usable person"):
        build_label_index("aa")
