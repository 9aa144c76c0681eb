"""Grouping of records by key, and the encoding of labels as indices."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Record = TypeVar("Record")
Key = TypeVar("Key", bound=Hashable)


def group_by(records: Iterable[Record], get_key: Callable[[Record], Key]) -> defaultdict[Key, list[Record]]:
    """Group unsorted records. Groups and their members keep the order of first appearance."""
    groups = defaultdict(list)
    for record in records:
        groups[get_key(record)].append(record)
    return groups


def index_labels(labels: Iterable[str]) -> dict[str, int]:
    """Map each of the distinct `labels` to its position."""
    return {label: index for index, label in enumerate(labels)}


def index_sorted_labels(labels: Iterable[str]) -> dict[str, int]:
    """Map each label, which may repeat, to its position among the sorted distinct labels."""
    return index_labels(sorted(set(labels)))
