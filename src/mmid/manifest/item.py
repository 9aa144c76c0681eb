"""An item: a face or voice segment identified by its content."""

import math
import os
from typing import NamedTuple

import msgspec

from mmid.choices import SplitBy
from mmid.manifest.hashing import compute_digest
from mmid.manifest.interval import Interval
from mmid.manifest.segment import Segment

# A frame has no duration, so it is given this one to let two copies of it overlap.
FRAME_SECONDS = 0.0005


class ContentLocation(NamedTuple):
    """An interval of one modality of one file. Items whose locations overlap share content."""

    stream: str  # "<modality>:<file ID>"
    interval: Interval[float]

    def to_key(self) -> tuple[str, float, float]:
        """Return the flat form that stored hashes are computed from."""
        return self.stream, self.interval.start, self.interval.end


def format_content_key(location: ContentLocation) -> str:
    """Return the embedding cache's key for the item at `location` in its own file."""
    return f"{location.stream}:{location.interval.start}:{location.interval.end}"


class Item(msgspec.Struct, frozen=True):
    """A segment with a valid interval, and the fingerprint of its file."""

    segment: Segment
    fingerprint: str
    # Computed once from `segment` by `from_segment`, as every algorithm reads them repeatedly.
    modality: str
    interval: Interval[float]

    @staticmethod
    def from_segment(segment: Segment, fingerprint: str) -> "Item":
        """Raises `ItemError` if the segment's interval is empty."""
        return Item(segment, fingerprint, segment.modality, segment.interval)

    def with_segment(self, segment: Segment) -> "Item":
        """Return the same content under other labels."""
        return Item(segment, self.fingerprint, self.modality, self.interval)

    @property
    def person(self) -> str:
        return self.segment.person

    @property
    def path(self) -> str:
        return self.segment.path

    @property
    def row_index(self) -> int:
        return self.segment.row_index

    @property
    def file_name(self) -> str:
        return os.path.basename(self.segment.path)

    @property
    def recording_id(self) -> str:
        """ID of the recording that the item was extracted from, or else of its own file."""
        return self.segment.get_source_id() or self.fingerprint

    @property
    def content_key(self) -> str:
        """Equal for items with the same bytes and interval, whatever their paths and labels."""
        return format_content_key(self._get_file_location())

    @property
    def id(self) -> str:
        """Short form of `content_key`. The leading letter keeps a spreadsheet from parsing it as a number."""
        return f"i{compute_digest(self.content_key)[:16]}"

    def get_locations(self) -> list[ContentLocation]:
        """Return the item's location in its own file and then, if it is known, in its source recording."""
        locations = [self._get_file_location()]
        segment, source_id = self.segment, self.segment.get_source_id()
        source_stream = f"{self.modality}:{source_id}"
        if source_id and segment.source_start is not None:
            start = segment.source_start + self.interval.start
            source_end = start if segment.source_end is None else segment.source_end
            end = min(segment.source_start + self.interval.end, source_end)
            if self.modality == "voice" or end <= start:  # an interval does not say which frame a face is from
                locations.append(ContentLocation(source_stream, Interval(start, max(end, start + FRAME_SECONDS))))
        elif segment.source_id:  # a crop of a photo
            locations.append(ContentLocation(source_stream, Interval(0.0, math.inf)))
        return locations

    def get_group_key(self, split_by: SplitBy) -> str:
        """Return the key of the group of this person's items that a split by `split_by` keeps together."""
        if split_by is SplitBy.ITEM:
            location = self.get_locations()[-1]
            return f"{location.stream}:{location.interval.start}"
        session = self.segment.session
        session_key = f"session:{session}" if session else f"file:{self.recording_id}"
        if split_by is SplitBy.SPEECH:
            return f"{session_key}\n{self.segment.get_speech_id(self.recording_id)}"
        return session_key

    def _get_file_location(self) -> ContentLocation:
        return ContentLocation(f"{self.modality}:{self.fingerprint}", self.interval)
