from collections import Counter

from mmid.choices import SplitBy
from mmid.dataset.sampling import SamplingPlan, sample_dataset
from mmid.manifest.grouping import group_by
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment

PLAN = SamplingPlan(["face", "voice"], [0.6, 0.2, 0.2], [3, 1, 1], SplitBy.SESSION, seed=0)


def make_items(person, session_count):
    return [
        Item.from_segment(
            Segment(f"/{index}{suffix}", person=person, session=f"s{session}", speech=str(index)),
            f"{person}-{session}-{index}",
        )
        for session in range(session_count)
        for index in range(3)
        for suffix in (".jpg", ".wav")
    ]


def test_sample_fills_quotas_with_pairs_from_disjoint_sessions():
    items, drop_reasons = sample_dataset(make_items("a", 5), ["a"], PLAN)
    segments = [item.segment for item in items]
    assert not drop_reasons
    assert Counter(segment.split for segment in segments) == {"train": 6, "val": 2, "test": 2}
    assert len({(segment.session, segment.split) for segment in segments}) == len({s.session for s in segments})
    for face, voice in group_by(segments, lambda segment: segment.pair).values():
        assert (face.modality, voice.modality, face.split) == ("face", "voice", voice.split)


def test_unknown_and_underrepresented_people_are_dropped():
    items, drop_reasons = sample_dataset(make_items("a", 2) + make_items("unknown", 5), ["a", "unknown"], PLAN)
    assert items == []
    assert "has 2 sessions" in drop_reasons["a"]
    assert "not enrolled" in drop_reasons["unknown"]
