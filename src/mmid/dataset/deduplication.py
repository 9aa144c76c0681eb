"""Removal of items that share content, so that nothing appears in two splits."""

import os
import re
from functools import lru_cache

from mmid.manifest.item import Item
from mmid.manifest.segment import Segment


def get_chronological_key(item: Item) -> tuple[object, ...]:
    """Sort key that puts older items first, if sessions or files are named by date or number."""
    segment = item.segment
    return (
        _pad_numbers(segment.session),
        _pad_numbers(os.path.basename(segment.source or segment.path)),
        item.get_locations()[-1],
        item.content_key,
        segment.path,
    )


def remove_duplicates(items: list[Item]) -> tuple[list[Item], list[Segment]]:
    """Keep the oldest of the items that overlap. If their labels differ, keep neither.

    Returns:
        The remaining items, oldest first, and the removed segments with a `reason` cell.
    """
    items = sorted(items, key=get_chronological_key)
    locations = sorted(
        (*location.to_key(), index) for index, item in enumerate(items) for location in item.get_locations()
    )
    reasons: dict[int, str] = {}
    # A sweep over each stream. The covering item is the one that extends furthest so far.
    covered_stream, covered_until, covering_index = "", 0.0, 0
    for stream, start, end, index in locations:
        if stream == covered_stream and start < covered_until and index != covering_index:
            if items[index].person == items[covering_index].person:
                reasons.setdefault(index, f"it shares content with {items[covering_index].file_name}")
                continue
            reasons[index] = f"its content is also filed under {items[covering_index].person}"
            reasons[covering_index] = f"its content is also filed under {items[index].person}"
        if stream != covered_stream or end > covered_until:
            covered_stream, covered_until, covering_index = stream, end, index
    duplicates = [items[index].segment.with_extra(reason=reason) for index, reason in sorted(reasons.items())]
    return [item for index, item in enumerate(items) if index not in reasons], duplicates


@lru_cache(4096)
def _pad_numbers(text: str) -> str:
    """Make `s2` sort before `s10`."""
    return re.sub(r"[0-9]+", lambda match: match[0].zfill(20), text)
