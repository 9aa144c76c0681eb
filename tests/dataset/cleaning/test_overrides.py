import pytest

from mmid.dataset.cleaning.overrides import Decision, Override, apply_overrides, parse_overrides
from mmid.dataset.cleaning.reasons import CleaningReason
from mmid.errors import MmidError
from mmid.manifest.table import Table
from support.embedding_sets import make_item


def parse_decisions(*decisions):
    rows = [{"item": "i0", "decision": decision, "person": person} for decision, person in decisions]
    return parse_overrides(Table(["item", "decision", "person"], rows), "overrides.csv")


@pytest.mark.parametrize(
    "decisions",
    [[("keep", "a"), ("keep", "b")], [("keep", "a"), ("reject", "a")], [("reject", ""), ("keep", "a")]],
)
def test_conflicting_decisions_are_an_error(decisions):
    with pytest.raises(MmidError, match="conflicting decisions on i0"):
        parse_decisions(*decisions)


def test_item_can_be_kept_under_one_label_and_rejected_under_another():
    assert len(parse_decisions(("keep", "a"), ("keep", "a"), ("reject", "b"))) == 3


def test_relabeling_copies_item_and_clears_speech_columns():
    extra = {"role": "chair", "text": "Order.", "camera": "2"}
    items = [make_item(0, "a", name="Ana", pair="x", extra=extra), make_item(1, "b", name="Bo")]
    applied = apply_overrides([Override(Decision.KEEP, "b", path=items[0].path)], items, set())
    segment = applied.items[0].segment
    assert (segment.person, segment.name, segment.pair) == ("b", "Bo", "")
    assert segment.extra == {"role": "", "text": "", "camera": "2"}
    assert (items[0].person, extra["role"]) == ("a", "chair")
    assert applied.reasons == {0: CleaningReason.NONE}
    assert (applied.overrides[0].item_id, applied.overrides[0].original_person) == (items[0].id, "a")


def test_keep_selects_copy_with_matching_label():
    items = [make_item(index, person, fingerprint="same") for index, person in enumerate("ab")]
    applied = apply_overrides([Override(Decision.KEEP, "b", items[0].id)], items, set())
    assert applied.reasons == {0: CleaningReason.DUPLICATE, 1: CleaningReason.NONE}


def test_relabeling_to_excluded_person_rejects_item():
    items = [make_item(0, "a")]
    applied = apply_overrides([Override(Decision.KEEP, "b", items[0].id)], items, {"b"})
    assert (applied.items, applied.reasons) == (items, {0: CleaningReason.OVERRIDE})


def test_path_override_matches_only_its_interval():
    items = [make_item(0, "a", "voice", start=1.5, end=3.0)]
    overrides = [Override(Decision.REJECT, path=items[0].path, start=start, end=3.0) for start in (None, 1.5)]
    applied = apply_overrides(overrides, items, set())
    assert (applied.reasons, applied.unmatched_count) == ({0: CleaningReason.OVERRIDE}, 1)
