"""Typed records of the table that commands exchange: a `Segment` per row, and a `Manifest` of segments."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from mmid.choices import Split, SplitBy
from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.hashing import compute_digest
from mmid.manifest.interval import Interval
from mmid.manifest.table import Row, Table
from mmid.manifest.timestamps import format_seconds

SPLITS = tuple(split.value for split in Split)
MODALITIES = ("face", "voice")
TIME_COLUMNS = ("start", "end", "source_start", "source_end")
NO_ROW_INDEX = -1
# Generated speech IDs and recording file names share this prefix, by which `forget` finds a speech's files.
RECORDING_ID_PREFIX_LENGTH = 8

# Column name -> field of `Segment`. Every other column is kept as text in `Segment.extra`.
FIELD_BY_COLUMN = {
    "path": "path",
    "start": "start",
    "end": "end",
    "person": "person",
    "name": "name",
    "session": "session",
    "speech": "speech",
    "pair": "pair",
    "split": "split",
    "split_by": "declared_split_by",
    "modality": "declared_modality",
    "sha256": "sha256",
    "source": "source",
    "source_id": "source_id",
    "source_start": "source_start",
    "source_end": "source_end",
}


class Segment(msgspec.Struct, frozen=True):
    """A labelled interval of a recording, or a whole file. An empty string or `None` is an empty cell.

    Attributes:
        path: Absolute path of the recording or image.
        start, end: Seconds within `path`.
        name: Display name of `person`.
        pair: ID shared by a face and a voice that form one example.
        declared_split_by, declared_modality: The cells as given. `split_by` and `modality` apply the defaults.
        source, source_id: Path and fingerprint of the recording that `path` was extracted from.
        source_start, source_end: Seconds within `source`.
        extra: All other columns, as text. Segments may share one mapping.
        row_index: Position in the command's input, and the key of every join within a run.
    """

    path: str
    start: float | None = None
    end: float | None = None
    person: str = ""
    name: str = ""
    session: str = ""
    speech: str = ""
    pair: str = ""
    split: str = ""
    declared_split_by: str = ""
    declared_modality: str = ""
    sha256: str = ""
    source: str = ""
    source_id: str = ""
    source_start: float | None = None
    source_end: float | None = None
    extra: Mapping[str, str] = {}
    row_index: int = NO_ROW_INDEX

    @property
    def modality(self) -> str:
        return self.declared_modality or ("face" if is_image(self.path) else "voice")

    @property
    def split_by(self) -> str:
        return self.declared_split_by or SplitBy.SESSION.value

    @property
    def signer(self) -> str:
        return self.extra.get("signer", "")

    @property
    def interval(self) -> Interval[float]:
        """Seconds within `path`. Raises `ItemError` if the interval is empty."""
        start, end = self.start or 0.0, math.inf if self.end is None else self.end
        if end <= start:
            raise ItemError(f"end ({end:g} s) is not after start ({start:g} s)", code="empty_interval")
        return Interval(start, end)

    @property
    def is_whole_file(self) -> bool:
        return self.start is None and self.end is None

    @property
    def session_key(self) -> tuple[str, str, str]:
        """Key of one person's session in one modality."""
        return self.person, self.session, self.modality

    def get_source_id(self) -> str:
        """Return the ID of the source recording, derived from its name if the row gives no `source_id`."""
        if self.source_id or not self.source:
            return self.source_id
        return compute_digest(os.path.basename(self.source), self.session)

    def get_speech_id(self, recording_id: str) -> str:
        """Return `speech`, or an ID that makes this segment a speech of its own."""
        return self.speech or f"{recording_id[:RECORDING_ID_PREFIX_LENGTH]}-{format_seconds(self.start or 0)}"

    def get_cell(self, column: str) -> str:
        """Return any column's value as table text."""
        return _create_cell_getter(column)(self)

    def replace(self, **changes: Any) -> "Segment":
        return msgspec.structs.replace(self, **changes)

    def with_extra(self, **cells: str) -> "Segment":
        """Return a copy with these non-standard columns added or overwritten."""
        return msgspec.structs.replace(self, extra={**self.extra, **cells})

    def to_row(self) -> Row:
        return {column: self.get_cell(column) for column in FIELD_BY_COLUMN} | dict(self.extra)


class SegmentFailure(NamedTuple):
    """A segment that an algorithm could not process. The command reports it."""

    segment: Segment
    error: ItemError


@dataclass(frozen=True)
class Manifest:
    """Segments, and the columns that their table has, in order."""

    columns: list[str]
    segments: list[Segment]

    def with_segments(self, segments: list[Segment], add: Iterable[str] = (), drop: Iterable[str] = ()) -> "Manifest":
        """Return a manifest of `segments` with these columns, plus `add` and minus `drop`."""
        dropped_columns = set(drop)
        columns = [column for column in dict.fromkeys([*self.columns, *add]) if column not in dropped_columns]
        return Manifest(columns, segments)

    def to_table(self) -> Table:
        getters = [(column, _create_cell_getter(column)) for column in self.columns]
        rows = [{column: get_cell(segment) for column, get_cell in getters} for segment in self.segments]
        return Table(self.columns, rows)


def _create_cell_getter(column: str) -> Callable[[Segment], str]:
    if column not in FIELD_BY_COLUMN:
        return lambda segment: segment.extra.get(column, "")
    get_field = attrgetter(FIELD_BY_COLUMN[column])
    if column in TIME_COLUMNS:
        return lambda segment: format_seconds(get_field(segment))
    return get_field
