"""Manual overrides of `clean`: items to keep, to reject, or to relabel."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from mmid.dataset.cleaning.reasons import CleaningReason
from mmid.errors import MmidError
from mmid.manifest.item import Item
from mmid.manifest.table import Row, Table

# These extra columns describe the speech, which belongs to the original label.
_SPEECH_COLUMNS = ("role", "text")


class SegmentLocation(NamedTuple):
    """A path and its time cells as given, so that an empty `start` differs from 0."""

    path: str
    start: float | None
    end: float | None


Target = str | SegmentLocation  # what an override refers to; a `str` is an item ID


class Decision(StrEnum):
    KEEP = "keep"
    REJECT = "reject"


@dataclass(frozen=True)
class Override:
    """One row of the overrides file. It identifies an item by `item_id` or, if that is empty, by path and times."""

    decision: Decision
    person: str = ""  # with KEEP, the correct label; with REJECT, the label under which the item is wrong
    item_id: str = ""
    path: str = ""
    start: float | None = None
    end: float | None = None
    file_name: str = ""  # informational
    original_person: str = ""  # the label in the input, set when the override relabels its item

    @property
    def target(self) -> Target:
        return self.item_id or SegmentLocation(self.path, self.start, self.end)


@dataclass(frozen=True)
class AppliedOverrides:
    items: list[Item]  # in the order of the input, relabeled
    reasons: dict[int, CleaningReason]  # by row index, for the rows that an override decides
    overrides: list[Override]  # with `item_id` and `original_person` filled in, for the review page
    unmatched_count: int


def parse_overrides(table: Table, file_name: str) -> list[Override]:
    """Convert the rows of an overrides file. `file_name` is for error messages.

    Raises:
        MmidError: A row is invalid, or two rows on one item conflict.
    """
    overrides = []
    overrides_by_target: defaultdict[Target, list[Override]] = defaultdict(list)
    for row in table.rows:
        override = _parse_override(row, file_name)
        if any(_is_conflict(override, previous) for previous in overrides_by_target[override.target]):
            raise MmidError(
                f"{file_name} has two conflicting decisions on {override.item_id or override.path}; remove one"
            )
        overrides_by_target[override.target].append(override)
        overrides.append(override)
    return overrides


def apply_overrides(overrides: list[Override], items: list[Item], excluded_people: Set[str]) -> AppliedOverrides:
    """Match overrides to items. An override that names one of `excluded_people` rejects its item.

    Raises:
        MmidError: An override's `person` is a numeric ID of the input without its leading zeros.
    """
    if not overrides:
        return AppliedOverrides(items, {}, [], 0)
    items, overrides = list(items), list(overrides)
    indices_by_target = _index_by_target(items)
    names = {item.person: item.segment.name for item in items}
    padded_ids = {person.lstrip("0"): person for person in names if person.isdecimal() and person.strip("0")}
    reasons: dict[int, CleaningReason] = {}
    unmatched_count = 0
    # Rejections go first, so that a `keep` takes precedence where both match an item.
    for position, override in sorted(enumerate(overrides), key=lambda entry: entry[1].decision is Decision.KEEP):
        person = override.person
        matches = sorted(
            indices_by_target.get(override.target, []),
            key=lambda index: (items[index].person != person, items[index].path),
        )
        if not matches:
            unmatched_count += 1
            continue
        is_excluded = person in excluded_people
        if person in padded_ids and person not in names and not is_excluded:
            raise MmidError(
                f"the overrides name {person} where the input has {padded_ids[person]}; a spreadsheet drops leading "
                "zeros unless the person column is read as text"
            )
        best_match = items[matches[0]]
        overrides[position] = replace(override, item_id=best_match.id)
        if override.decision is Decision.REJECT or is_excluded:
            rejected = [index for index in matches if is_excluded or person in ("", items[index].person)]
            if not rejected:
                unmatched_count += 1
            reasons |= {items[index].row_index: CleaningReason.OVERRIDE for index in rejected}
        else:
            reasons |= {items[index].row_index: CleaningReason.DUPLICATE for index in matches[1:]}
            reasons[best_match.row_index] = CleaningReason.NONE
            if person and person != best_match.person:
                items[matches[0]] = _replace_person(best_match, person, names.get(person, ""))
                overrides[position] = replace(overrides[position], original_person=best_match.person)
    return AppliedOverrides(items, reasons, overrides, unmatched_count)


def _parse_override(row: Row, file_name: str) -> Override:
    item_id, path = row.get("item", "").strip().lower(), row.get("path", "")
    if not item_id and not path:
        raise MmidError(f"{file_name}: every row needs an `item`, as report.html saves it, or a `path`")
    decision_text = row["decision"].strip().lower()
    try:
        decision = Decision(decision_text)
    except ValueError:
        raise MmidError(
            f"{file_name}: the decision on {item_id or path} must be keep or reject, not {decision_text[:40]!r}"
        ) from None
    start = float(row["start"]) if row.get("start") else None
    end = float(row["end"]) if row.get("end") else None
    return Override(decision, row.get("person", ""), item_id, path, start, end, row.get("file", ""))


def _is_conflict(first: Override, second: Override) -> bool:
    """Whether two overrides of one item keep it under two labels, or keep it under a label that is rejected."""
    if first.decision is second.decision:
        return first.decision is Decision.KEEP and first.person != second.person
    keep, reject = (first, second) if first.decision is Decision.KEEP else (second, first)
    return reject.person in ("", keep.person)


def _index_by_target(items: list[Item]) -> dict[Target, list[int]]:
    indices_by_target: defaultdict[Target, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        indices_by_target[item.id].append(index)
        indices_by_target[SegmentLocation(item.path, item.segment.start, item.segment.end)].append(index)
    return indices_by_target


def _replace_person(item: Item, person: str, name: str) -> Item:
    extra = {column: "" if column in _SPEECH_COLUMNS else cell for column, cell in item.segment.extra.items()}
    return item.with_segment(item.segment.replace(person=person, name=name, pair="", extra=extra))
