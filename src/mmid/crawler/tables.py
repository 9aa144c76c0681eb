"""The tables of a crawl directory, built from everything that was ever crawled into it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mmid.crawler.crawler import FetchAction
from mmid.crawler.person_ids import PersonIdResolver
from mmid.crawler.schema import CrawlState, Sitting, SittingRecord, Turn
from mmid.crawler.video_library import VideoFile
from mmid.manifest.grouping import group_by
from mmid.manifest.table import Row, Table
from mmid.manifest.timestamps import format_seconds

SPEECH_COLUMNS = ["path", "person", "name", "role", "session", "speech", "start", "end", "text", "sha256", "video_url"]
PEOPLE_COLUMNS = ["person", "name", "profile", "speeches", "seconds"]
PENDING_COLUMNS = ["address", "day", "for"]
ACTION_COLUMNS = ["session", "sitting", "fetch", "address"]

SKIP_EXCLUDED = "an excluded speaker"


@dataclass(frozen=True)
class Speech:
    """A row of index.csv."""

    sitting: Sitting
    turn: Turn
    person_id: str  # canonical
    video_file: VideoFile


def collect_speeches(
    records: Iterable[SittingRecord],
    resolver: PersonIdResolver,
    get_video_file: Callable[[str], VideoFile | None],
    root: Path,
) -> tuple[list[Speech], Counter[str]]:
    """Return the speeches in chronological order, and the count of skipped turns by reason.

    A turn is listed once its video is available, or at once if its sitting was crawled with --no-video.
    """
    records = sorted(records, key=lambda record: (record.sitting.day, record.sitting.id))
    canonical_ids = resolver.resolve_ids(turn.person for record in records for turn in record.sitting.turns)
    speeches: dict[tuple[str, float, str], Speech] = {}
    skipped_counts = Counter[str]()
    for record in records:
        skipped_counts.update(record.sitting.skipped_counts)
        for turn in record.sitting.turns:
            person_id = canonical_ids[turn.person.id]
            video_file = get_video_file(turn.video.file_name)
            # Questions that were answered together each list the same debate, so turns are deduplicated.
            key = (turn.video.file_name, turn.start, person_id)
            if not person_id:
                skipped_counts[SKIP_EXCLUDED] += 1
            elif (video_file or record.is_video_optional) and key not in speeches:
                video_file = video_file or VideoFile(str(root / turn.video.file_name), sha256="")
                speeches[key] = Speech(record.sitting, turn, person_id, video_file)
    return list(speeches.values()), skipped_counts


def build_speech_table(speeches: list[Speech]) -> Table:
    return Table(SPEECH_COLUMNS, [_format_speech(speech) for speech in speeches])


def build_people_table(speeches: list[Speech]) -> Table:
    """Each person has the name of their latest speech, and their latest profile URL."""
    rows = []
    for person_id, person_speeches in sorted(group_by(speeches, lambda speech: speech.person_id).items()):
        turns = [speech.turn for speech in person_speeches]
        profile_urls = [turn.person.profile_url for turn in turns if turn.person.profile_url]
        total_seconds = sum(turn.end - turn.start for turn in turns if turn.end is not None)
        rows.append(
            {
                "person": person_id,
                "name": turns[-1].person.name,
                "profile": profile_urls[-1] if profile_urls else "",
                "speeches": str(len(turns)),
                "seconds": format_seconds(round(total_seconds, 3)),
            }
        )
    return Table(PEOPLE_COLUMNS, rows)


def build_pending_table(states: Mapping[str, CrawlState]) -> Table:
    rows = []
    for _, state in sorted(states.items()):
        if state.pending_reason:
            day = min(state.sitting_days, default=state.request.day)
            rows.append({"address": state.request.url, "day": str(day or ""), "for": state.pending_reason})
    return Table(PENDING_COLUMNS, rows)


def build_action_table(actions: list[FetchAction]) -> Table:
    """The output of --dry-run."""
    rows = [
        {"session": sitting.session, "sitting": sitting.id, "fetch": kind, "address": location}
        for sitting, kind, location in actions
    ]
    return Table(ACTION_COLUMNS, rows)


def _format_speech(speech: Speech) -> Row:
    turn = speech.turn
    return {
        "path": speech.video_file.path,
        "person": speech.person_id,
        "name": turn.person.name,
        "role": "chair" if turn.is_chair else "member",
        "session": speech.sitting.session,
        "speech": turn.speech_id,
        "start": format_seconds(turn.start),
        "end": "" if turn.end is None else format_seconds(turn.end),
        "text": turn.text,
        "sha256": speech.video_file.sha256,
        "video_url": turn.video.preferred_url,
    }
