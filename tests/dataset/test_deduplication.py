from mmid.dataset.deduplication import remove_duplicates
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment


def make_item(person, start, end, session=""):
    return Item.from_segment(Segment("/a.wav", start, end, person=person, session=session), "f")


def test_overlap_within_one_person_keeps_the_first():
    first, overlapping, adjacent = make_item("a", 0.0, 3.0), make_item("a", 2.0, 5.0), make_item("a", 3.0, 6.0)
    items, duplicates = remove_duplicates([adjacent, overlapping, first])
    assert items == [first, adjacent]
    assert duplicates == [overlapping.segment.with_extra(reason="it shares content with a.wav")]


def test_overlap_between_people_removes_both():
    items, duplicates = remove_duplicates([make_item("a", 0.0, 3.0), make_item("b", 2.0, 5.0)])
    assert items == []
    assert [segment.extra["reason"][-1] for segment in duplicates] == ["b", "a"]


def test_numbered_sessions_sort_numerically():
    items, _ = remove_duplicates([make_item("a", 0.0, 1.0, "s10"), make_item("a", 1.0, 2.0, "s2")])
    assert [item.segment.session for item in items] == ["s2", "s10"]
