"""The record of a model's training data, and the check that test items do not leak from it."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import msgspec

from mmid.choices import SplitBy
from mmid.errors import MmidError
from mmid.manifest.hashing import compute_digest
from mmid.manifest.interval import Interval
from mmid.manifest.item import ContentLocation, Item, format_content_key
from mmid.manifest.text import format_count

GROUP_LEVELS = (SplitBy.SESSION, SplitBy.SPEECH)
GROUP_HASH_DIGITS = 16


class TrainingSample(msgspec.Struct, frozen=True):
    """One item that a model was trained or validated on, as stored under `trained_on` in model.json.

    It is identified by hashes alone, so it still matches after the file is renamed or moved.

    Attributes:
        split: "train" or "val".
        split_by: The `SplitBy` value of the data set that it came from.
        person: Its label or, for a sign model, its signer.
        group_hashes: The hash of its group for each value of `GROUP_LEVELS`.
        locations: The stream, start and end in seconds of each of `Item.get_locations()`. JSON has no infinity,
            so an open end is None.
    """

    split: str = msgspec.field(name="split")
    split_by: str = msgspec.field(name="split_by")
    person: str = msgspec.field(name="person")
    group_hashes: dict[str, str] = msgspec.field(name="units")
    locations: list[tuple[str, float, float | None]] = msgspec.field(name="spans")

    @classmethod
    def from_item(cls, item: Item, split: str) -> "TrainingSample":
        locations = [
            (stream, interval.start, interval.end if interval.end < math.inf else None)
            for stream, interval in item.get_locations()
        ]
        group_hashes = {level.value: _hash_group(item, level) for level in GROUP_LEVELS}
        return cls(split, item.segment.split_by, item.person, group_hashes, locations)

    @property
    def content_key(self) -> str:
        """The item's `Item.content_key`, under which its embeddings are cached."""
        return format_content_key(self.get_locations()[0])

    def get_locations(self) -> list[ContentLocation]:
        return [
            ContentLocation(stream, Interval(start, math.inf if end is None else end))
            for stream, start, end in self.locations
        ]


class _IntervalIndex:
    """Answers overlap queries against a fixed set of intervals in logarithmic time."""

    def __init__(self, intervals: Iterable[Interval[float]]) -> None:
        sorted_intervals = sorted(intervals)
        self._starts = [interval.start for interval in sorted_intervals]
        self._running_max_ends = list(accumulate((interval.end for interval in sorted_intervals), max))

    def overlaps(self, interval: Interval[float]) -> bool:
        candidate_count = bisect_left(self._starts, interval.end)
        return candidate_count > 0 and self._running_max_ends[candidate_count - 1] > interval.start


class _TrainingSetIndex:
    def __init__(self, samples: Iterable[TrainingSample]) -> None:
        intervals: defaultdict[str, list[Interval[float]]] = defaultdict(list)
        self._split_levels_by_group: defaultdict[str, set[str]] = defaultdict(set)
        for sample in samples:
            for stream, interval in sample.get_locations():
                intervals[stream].append(interval)
            for group_hash in sample.group_hashes.values():
                self._split_levels_by_group[group_hash].add(sample.split_by)
        self._streams = {stream: _IntervalIndex(stream_intervals) for stream, stream_intervals in intervals.items()}

    def find_leak(self, item: Item) -> str | None:
        """Describe what `item` shares with the training set, if anything."""
        for stream, interval in item.get_locations():
            if stream in self._streams and self._streams[stream].overlaps(interval):
                return "content"
        for level in GROUP_LEVELS:
            training_split_levels = self._split_levels_by_group.get(_hash_group(item, level))
            if training_split_levels and level in {*training_split_levels, item.segment.split_by}:
                return f"a {level} of {item.person}"
        return None


def check_leakage(samples: Iterable[TrainingSample], test_items: Sequence[Item], model_name: str) -> None:
    """Raise `MmidError` if a test item shares content or a group with a training sample.

    A shared session or speech counts if either side was split by that level, so the stricter side decides.
    """
    training_set = _TrainingSetIndex(samples)
    leaks = [(item, leak) for item in test_items if (leak := training_set.find_leak(item))]
    if leaks:
        first_item, first_leak = leaks[0]
        raise MmidError(
            f"data leakage: {model_name} cannot be evaluated on {format_count(len(leaks), 'item')} of the input; "
            f"for example, {first_item.path} shares {first_leak} with its training data. Train and test on "
            "one output of `mmid derive`, whose --split-by sets what the splits may share"
        )


def _hash_group(item: Item, level: SplitBy) -> str:
    return compute_digest(item.person, level.value, item.get_group_key(level))[:GROUP_HASH_DIGITS]
