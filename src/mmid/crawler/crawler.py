"""One run over a source: process its requests, obtain their videos, and store their sittings."""

import math
import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace

from mmid.crawler.extractors.base import Extractor
from mmid.crawler.http_response import NotFoundError
from mmid.crawler.person_ids import PersonIdResolver
from mmid.crawler.scheduling import schedule_requests
from mmid.crawler.schema import CrawlRequest, CrawlState, DateWindow, Sitting, SittingRecord, Video
from mmid.crawler.state_store import CrawlStateStore
from mmid.crawler.video_library import VideoLibrary
from mmid.crawler.video_overrides import VideoOverrides, VideoSource, get_source_location
from mmid.errors import ItemError, MmidError
from mmid.manifest.grouping import group_by
from mmid.manifest.interval import Interval
from mmid.manifest.segment import Segment
from mmid.runtime.progress import progress_callback
from mmid.storage.output_directory import OutputDirectory

# After this many requests fail in a row, the site is down or has changed, and further requests would only load it.
MAX_CONSECUTIVE_FAILURES = 10

VideoSources = dict[str, VideoSource]  # by `Video.file_name`


class FetchAction(NamedTuple):
    """Something that a run fetched, or that a dry run would fetch."""

    sitting: Sitting
    kind: Literal["speeches", "video"]
    location: str  # URL or path


@dataclass(frozen=True, kw_only=True)
class CrawlSettings:
    source: str  # the extractor's name in the registry
    window: DateWindow
    limit: int | None  # of new or changed sittings
    skip_videos: bool
    dry_run: bool


class Crawler:
    """Stores its progress after every step, so that the next run continues after any interruption.

    Attributes:
        states, sittings: The stored records of all sources, kept up to date.
        known_people: Everyone in a stored sitting, or in a sitting that this run has read.
        changed_count: Sittings that were new, were corrected, or gained a video in this run.
    """

    def __init__(
        self,
        settings: CrawlSettings,
        extractor: Extractor,
        output: OutputDirectory,
        videos: VideoLibrary,
        overrides: VideoOverrides,
        resolver: PersonIdResolver,
    ) -> None:
        self._settings = settings
        self._extractor = extractor
        self._output = output
        self._overrides = overrides
        self._store = CrawlStateStore(output.state)
        self._key_prefix = f"{settings.source}:"
        self.videos = videos
        self.resolver = resolver
        self.states = self._store.read_crawl_states()
        self.sittings = self._store.read_sittings()
        self.known_people = {turn.person for record in self.sittings.values() for turn in record.sitting.turns}
        self.actions: list[FetchAction] = []
        self.changed_count = 0

    def run(self) -> None:
        listed_requests, listing_error = self._list_requests()
        source_states = {
            state.request.key: state for key, state in self.states.items() if key.startswith(self._key_prefix)
        }
        requests = schedule_requests(listed_requests, source_states, self._settings.window)
        listed_keys = {request.key for request in listed_requests}
        report_progress = progress_callback.get()
        failure_count = 0
        for index, request in enumerate(requests):
            report_progress("sittings", index, len(requests))
            if self._has_reached_limit:
                self._output.notes.append("--limit was reached; rerun the command to continue")
                break
            is_site_healthy = self._process_request(request, is_listed=request.key in listed_keys)
            failure_count = 0 if is_site_healthy else failure_count + 1
            if failure_count == MAX_CONSECUTIVE_FAILURES:
                failure = self._output.failures[-1]
                raise MmidError(
                    f"{failure_count} consecutive pages failed; the last, {failure.row['path']}, {failure.cause}"
                )
        if listing_error:
            raise MmidError(f"{listing_error.url} {listing_error}")

    @property
    def _has_reached_limit(self) -> bool:
        return self._settings.limit is not None and self.changed_count >= self._settings.limit

    def _list_requests(self) -> tuple[list[CrawlRequest], ItemError | None]:
        """Return any error with the requests that were listed before it, since those are still processed."""
        requests: list[CrawlRequest] = []
        try:
            requests.extend(self._extractor.list_requests(self._settings.window))
        except ItemError as error:
            return requests, error
        return requests, None

    def _process_request(self, request: CrawlRequest, *, is_listed: bool) -> bool:
        """Return False after a transient failure to read it, which may mean that the site is down or has changed."""
        previous_state = self.states.get(self._key_prefix + request.key)
        state = self._start_attempt(request, previous_state)
        try:
            sittings = self._extractor.extract_sittings(request)
        except ItemError as error:
            if is_listed or not isinstance(error, NotFoundError):
                self._record_failure(state, error)
                state.pending_reason = previous_state.pending_reason if previous_state else ""
                self._save_state(state)
                return error.is_permanent
            sittings = []  # a withdrawn page must not fail every later run
        state.sitting_days = [sitting.day for sitting in sittings]
        selected_sittings = [sitting for sitting in sittings if sitting.day in state.window]
        if not sittings or not all(sitting.has_transcript for sitting in selected_sittings):
            state.pending_reason = "transcript"
        elif self._settings.skip_videos and selected_sittings and state.needs_videos:
            state.pending_reason = "video"  # an earlier run requested it
        if selected_sittings:
            # Stored as failed until the videos arrive, so that a killed run is resumed whatever the next window is.
            self._save_state(replace(state, has_failed=True))
        sources = self._locate_videos(selected_sittings, state)
        for sitting in selected_sittings:
            if not sitting.has_transcript:
                continue
            self.known_people.update(turn.person for turn in sitting.turns)
            if self._has_reached_limit:
                state.has_failed = True  # so that the next run processes the remaining sittings
                break
            self._process_sitting(sitting, sources, state)
        self._save_state(state)
        return True

    def _start_attempt(self, request: CrawlRequest, previous_state: CrawlState | None) -> CrawlState:
        """An unfinished request keeps the `window` and `needs_videos` of earlier runs, merged with the new ones."""
        state = CrawlState(request, self._settings.window)
        if previous_state and (previous_state.pending_reason or previous_state.has_failed):
            state = replace(previous_state, request=request, pending_reason="", has_failed=False)
        state.window = state.window.merge(self._settings.window)
        state.needs_videos |= not self._settings.skip_videos
        state.last_attempt_time = time.time()
        return state

    def _locate_videos(self, sittings: list[Sitting], state: CrawlState) -> VideoSources:
        """Apply the user's overrides. A video whose source is ambiguous is reported and omitted."""
        # Only a request that covers a complete day can show that no other sitting has the same date.
        is_only_sitting = state.request.day is not None and len(sittings) == 1
        sources: VideoSources = {}
        for sitting in sittings:
            for video in dict.fromkeys(turn.video for turn in sitting.turns):
                try:
                    sources[video.file_name] = self._overrides.locate_video(
                        video, sitting.day, is_only_sitting=is_only_sitting
                    )
                except ItemError as error:
                    self._record_failure(state, error, sitting)
        file_names_by_location = group_by(sources, lambda file_name: get_source_location(sources[file_name]))
        for location, file_names in file_names_by_location.items():
            if location and len(file_names) > 1:
                message = f"would be the video of {len(file_names)} sittings with separate timelines; name videos by ID"
                self._record_failure(state, ItemError(message, code="shared_video", is_permanent=False, url=location))
                for file_name in file_names:
                    del sources[file_name]
        return sources

    def _process_sitting(self, sitting: Sitting, sources: VideoSources, state: CrawlState) -> None:
        skip_videos = self._settings.skip_videos
        key = self._key_prefix + sitting.id
        previous_record = self.sittings.get(key)
        previous_sitting = previous_record.sitting if previous_record else None
        previous_action_count = len(self.actions)

        required_videos = self._list_required_videos(sitting)
        if previous_sitting and _get_turn_intervals(previous_sitting) != _get_turn_intervals(sitting):
            self.videos.require_revalidation(required_videos)  # the new times may refer to a new edit of the video
        unavailable_videos = required_videos - sources.keys()
        if not skip_videos:
            for file_name in sorted(required_videos & sources.keys()):
                if not self._update_video(file_name, sources[file_name], sitting, state):
                    unavailable_videos.add(file_name)

        record = SittingRecord(
            self._merge_turns(sitting, previous_sitting, sources, unavailable_videos),
            is_video_optional=skip_videos or bool(previous_record and previous_record.is_video_optional),
        )
        if record != previous_record:
            self._output.persistent_directory.mkdir(exist_ok=True)  # keeps the directory if this first run fails later
            self.sittings[key] = record
            self._store.put_sitting(key, record)
            if skip_videos or not required_videos or required_videos != unavailable_videos:
                self.actions.append(FetchAction(sitting, "speeches", state.request.url))
        if len(self.actions) > previous_action_count:
            self.changed_count += 1

    def _list_required_videos(self, sitting: Sitting) -> set[str]:
        """Return the file names of the videos that show someone who is not excluded."""
        turns = sitting.turns
        if self.resolver.excluded_ids:
            canonical_ids = self.resolver.resolve_ids(self.known_people)
            turns = [turn for turn in turns if canonical_ids[turn.person.id]]
        return {turn.video.file_name for turn in turns}

    def _update_video(self, file_name: str, source: VideoSource, sitting: Sitting, state: CrawlState) -> bool:
        """Return whether the source's current version of the video is now available."""
        location = get_source_location(source)
        try:
            if not self.videos.needs_update(file_name, source):
                return True
            if location and (self._settings.dry_run or self.videos.acquire_video(file_name, source)):
                self.actions.append(FetchAction(sitting, "video", location))
                return True
            state.pending_reason = "video"
        except ItemError as error:
            error.url = error.url or location
            self._record_failure(state, error, sitting)
        return False

    def _merge_turns(
        self, sitting: Sitting, previous_sitting: Sitting | None, sources: VideoSources, unavailable_videos: set[str]
    ) -> Sitting:
        """New times may refer to a new video, so the stored turns remain until that video is available."""
        previous_turns = {turn.speech_id: turn for turn in previous_sitting.turns} if previous_sitting else {}
        turns = []
        for turn in sitting.turns:
            file_name = turn.video.file_name
            has_file = self.videos.get_file(file_name) is not None
            is_unavailable = file_name in unavailable_videos
            is_awaiting_video = is_unavailable or (self._settings.skip_videos and not has_file)
            previous_turn = previous_turns.get(turn.speech_id)
            if is_awaiting_video and previous_turn and self.videos.get_file(previous_turn.video.file_name):
                turns.append(previous_turn)
            elif not (is_unavailable and has_file):  # a new turn must not be paired with an outdated file
                source = sources.get(file_name)
                turns.append(replace(turn, video=source) if isinstance(source, Video) else turn)
        return replace(sitting, turns=turns)

    def _save_state(self, state: CrawlState) -> None:
        key = self._key_prefix + state.request.key
        self.states[key] = state
        self._store.put_crawl_state(key, state)

    def _record_failure(self, state: CrawlState, error: ItemError, sitting: Sitting | None = None) -> None:
        state.has_failed = True
        segment = Segment(error.url or state.request.url, session=sitting.session if sitting else "")
        self._output.add_failure(segment, error)


def _get_turn_intervals(sitting: Sitting) -> list[Interval[float]]:
    return [Interval(turn.start, math.inf if turn.end is None else turn.end) for turn in sitting.turns]
