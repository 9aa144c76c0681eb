"""The crawler's records and their stored form.

The state database, the page cache and partial downloads outlive a release, so every field names its JSON key. Renaming
a field is safe. Changing a key, or a constant in this module, needs a migration.
"""

import time
from datetime import date
from typing import Any, Literal

from msgspec import Struct, convert, field, to_builtins

from mmid.manifest.hashing import compute_digest
from mmid.manifest.timestamps import MAX_SECONDS

EARLIEST_DAY = date(1900, 1, 1)
LATEST_DAY = date(2200, 12, 31)

# Keys of `Sitting.skipped_counts`. A note prints each after "<count> with".
SKIP_NO_ID = "no official ID"
SKIP_NO_TIMES = "no times"
SKIP_NO_SPEAKER = "no named speaker"
SKIP_SEVERAL_SPEAKERS = "several speakers"
SKIP_INTERJECTION = "words from the floor"
SKIP_UNRELIABLE_TIMES = "times from before 2012, which are known to be wrong"
SKIP_LOW_CONFIDENCE = "a doubtful match of text and video"

# Also the `for` column of pending.csv. Empty means that nothing is pending.
PendingReason = Literal["", "transcript", "video"]


class Person(Struct, frozen=True):
    id: str = field(name="id")
    name: str = field(name="name")
    profile_url: str = field(name="profile", default="")
    alternate_ids: tuple[str, ...] = field(name="also", default=())  # other IDs that the source gives this person

    @property
    def all_ids(self) -> tuple[str, ...]:
        return self.id, *self.alternate_ids


class Video(Struct, frozen=True):
    id: str = field(name="id")  # matched by --video-url and --video-dir
    file_name: str = field(name="name")  # relative to the output directory
    urls: tuple[str, ...] = field(name="urls")  # in order of preference; empty until the source publishes one

    @property
    def preferred_url(self) -> str:
        return self.urls[0] if self.urls else ""


class Turn(Struct, frozen=True):
    """One person's speech, in seconds from the start of `video`."""

    speech_id: str = field(name="speech")
    person: Person = field(name="person")
    video: Video = field(name="video")
    start: float = field(name="start")
    end: float | None = field(name="end")  # None: the end of the video
    is_chair: bool = field(name="chair", default=False)
    text: str = field(name="text", default="")


class Sitting(Struct):
    id: str = field(name="id")
    day: date = field(name="day")
    chamber: str = field(name="chamber")
    turns: list[Turn] = field(name="turns", default_factory=list)
    skipped_counts: dict[str, int] = field(name="left_out", default_factory=dict)  # unusable turns, by reason

    def add_turn(self, turn: Turn) -> None:
        """Append `turn`, or count it as skipped if it lacks valid times or a person ID."""
        end = MAX_SECONDS if turn.end is None else turn.end
        if not 0 <= turn.start < end <= MAX_SECONDS:  # also true for NaN
            self.skip_turn(SKIP_NO_TIMES)
        elif not turn.person.id:
            self.skip_turn(SKIP_NO_ID)
        else:
            self.turns.append(turn)

    def skip_turn(self, reason: str) -> None:
        self.skipped_counts[reason] = self.skipped_counts.get(reason, 0) + 1

    @property
    def has_transcript(self) -> bool:
        return bool(self.turns or self.skipped_counts)

    @property
    def session(self) -> str:
        """The `session` column. It starts with the date, so that `derive` sorts sessions chronologically."""
        return f"{self.day}-{self.chamber}"


class SittingRecord(Struct):
    """A value of the "sittings" section, keyed by "<source>:<sitting ID>"."""

    sitting: Sitting = field(name="sitting")
    is_video_optional: bool = field(name="without_video")  # crawled with --no-video: rows are written without it


class DateWindow(Struct, frozen=True):
    """A range of days that includes both ends."""

    since: date = field(name="since", default=EARLIEST_DAY)
    until: date = field(name="until", default=LATEST_DAY)

    def __contains__(self, day: date) -> bool:
        return self.since <= day <= self.until

    def merge(self, window: "DateWindow") -> "DateWindow":
        """Return the smallest window that covers both."""
        return DateWindow(min(self.since, window.since), max(self.until, window.until))


class CrawlRequest(Struct, frozen=True):
    """A page or file that may contain sittings."""

    key: str = field(name="key")  # stable across runs, even if the site moves
    url: str = field(name="url")
    day: date | None = field(name="day", default=None)  # of its sittings, if the listing states it
    revision: str = field(name="stamp", default="")  # changes with the content, if the listing has such a value


class CrawlState(Struct):
    """The result of a request's latest attempt: a value of the "leads" section, keyed by "<source>:<request key>".

    Attributes:
        window: Covers the windows of all runs that left the request pending or failed.
        needs_videos: Whether any of those runs was without --no-video.
    """

    request: CrawlRequest = field(name="lead")
    window: DateWindow = field(name="window")
    sitting_days: list[date] = field(name="days", default_factory=list)
    pending_reason: PendingReason = field(name="waiting", default="")
    has_failed: bool = field(name="failed", default=False)
    needs_videos: bool = field(name="wants_videos", default=False)
    first_attempt_time: float = field(name="first", default_factory=time.time)  # Unix time
    last_attempt_time: float = field(name="last", default=0)


class ResourceVersion(Struct, frozen=True):
    """A server's description of a file. A header that it did not send is empty or None."""

    etag: str = field(name="etag", default="")
    last_modified: str = field(name="modified", default="")
    size: int | None = field(name="size", default=None)  # bytes

    @property
    def range_validator(self) -> str:
        """The value for If-Range, which accepts no weak ETag."""
        validator = self.last_modified if self.etag.startswith("W/") else self.etag or self.last_modified
        return validator if validator.isascii() else ""

    def is_different_from(self, version: "ResourceVersion") -> bool:
        """Whether a property that both versions state differs."""
        validators = (self.etag, version.etag) if self.etag else (self.last_modified, version.last_modified)
        return any(left and right and left != right for left, right in [(self.size, version.size), validators])


class DownloadedVideo(Struct, frozen=True):
    """A value of the "videos" section, keyed by `Video.file_name`."""

    url: str = field(name="url")
    sha256: str = field(name="sha256")
    version: ResourceVersion = field(name="version")
    download_time: float = field(name="fetched")  # Unix time


class LocalVideo(Struct, frozen=True):
    """A value of the "videos" section for a file in --video-dir."""

    path: str = field(name="file")  # relative to the output directory
    sha256: str = field(name="sha256")
    fingerprint: str = field(name="fingerprint")


VideoRecord = DownloadedVideo | LocalVideo


class HlsSegment(Struct, frozen=True):
    url: str = field(name="url")
    offset: int = field(name="offset", default=0)  # bytes
    size: int = field(name="size", default=0)  # bytes; 0 means the entire file


class TrackProgress(Struct, frozen=True, array_like=True):
    """The downloaded prefix of an HLS track, stored as a JSON array in this order."""

    track_key: str
    segment_count: int
    size: int  # bytes


class DownloadState(Struct, omit_defaults=True):
    """A partial or rejected download: a value of the "downloads" section, keyed by `Video.file_name`."""

    url: str | None = field(name="url", default=None)
    version: ResourceVersion | None = field(name="version", default=None)
    error_message: str | None = field(name="fault", default=None)  # why `version` was rejected; only displayed
    main_track: TrackProgress | None = field(name="track-0", default=None)
    audio_track: TrackProgress | None = field(name="track-1", default=None)


class PageHeader(Struct, frozen=True):
    """The first line of a cached page. The body follows it."""

    url: str = field(name="url")
    conditional_headers: dict[str, str] = field(name="conditions")


def decode_video_record(stored: dict[str, Any]) -> VideoRecord:
    return convert(stored, LocalVideo) if stored.get("file") else convert(stored, DownloadedVideo)


def compute_track_key(conditional_headers: dict[str, str], version: ResourceVersion, segments: list[HlsSegment]) -> str:
    """Identify an HLS track's content by its media playlist's validators, its root playlist and its segments."""
    return compute_digest(conditional_headers, to_builtins(version), to_builtins(segments))
