"""The splits that training and evaluation read, and a validation split for a manifest that has none."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mmid.errors import MmidError
from mmid.manifest.grouping import index_sorted_labels
from mmid.manifest.hashing import compute_digest
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.manifest.text import format_count

VALIDATION_STRIDE = 5  # every fifth item of a person


def require_split_in_every_row(segments: Iterable[Segment]) -> None:
    """Raise `MmidError` if a segment has no split. Call this only if some segment has one."""
    for segment in segments:
        if not segment.split:
            raise MmidError(f"{segment.path} has no split, but other rows do; set `split` in every row or in none")


def select_splits(segments: Sequence[Segment], splits: tuple[str, ...]) -> list[Segment]:
    """Select the segments of `splits`, or all segments if none has a split."""
    if not any(segment.split for segment in segments):
        return list(segments)
    require_split_in_every_row(segments)
    selected = [segment for segment in segments if segment.split in splits]
    if not selected:
        raise MmidError(f"the input has no rows in the {splits[0]} split")
    return selected


def assign_splits(items: Sequence[Item], seed: int) -> list[str]:
    """Return each item's split. If none has one, a seeded fifth of each person's items is `val`, the rest `train`."""
    if any(item.segment.split for item in items):
        return [item.segment.split for item in items]
    splits = ["train"] * len(items)
    item_counts: Counter[str] = Counter()
    for index in sort_indices_by_hash(items, seed):
        person = items[index].person
        item_counts[person] += 1
        if item_counts[person] % VALIDATION_STRIDE == 0:
            splits[index] = "val"
    return splits


def sort_indices_by_hash(items: Sequence[Item], seed: int) -> list[int]:
    """Return a seeded permutation in which the order of two items depends only on their content."""
    return sorted(range(len(items)), key=lambda index: compute_digest(seed, items[index].content_key))


def build_label_index(train_people: Iterable[str]) -> dict[str, int]:
    """Map each distinct person, in sorted order, to a class index."""
    index_by_label = index_sorted_labels(train_people)
    if len(index_by_label) < 2:
        person_count = format_count(len(index_by_label), "usable person", "usable people")
        raise MmidError(f"the train split has {person_count}; at least 2 are required")
    return index_by_label
