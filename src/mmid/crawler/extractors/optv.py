"""Open Parliament TV's session files: one file, a directory of them, or a page that links to them."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from mmid.crawler.extractors import riksdag
from mmid.crawler.extractors.base import Extractor, create_video
from mmid.crawler.extractors.parsing import ensure_list, normalize_text, parse_html, parse_number, wrap_parse_errors
from mmid.crawler.http_client import HttpClient
from mmid.crawler.http_response import MAX_PAGE_BYTES, NotFoundError, PageTooLargeError
from mmid.crawler.page_cache import Page
from mmid.crawler.schema import (
    SKIP_LOW_CONFIDENCE,
    SKIP_SEVERAL_SPEAKERS,
    SKIP_UNRELIABLE_TIMES,
    CrawlRequest,
    DateWindow,
    Person,
    Sitting,
    Turn,
    Video,
)
from mmid.errors import ItemError, MmidError
from mmid.manifest.hashing import compute_digest
from mmid.manifest.timestamps import parse_seconds

# A match of text and video is used only above this confidence.
CONFIDENCE_THRESHOLD = 0.5
# Most clips include the chair's introduction. A clip is skipped if others speak more than this fraction of its text.
MAX_OTHER_SPEAKER_FRACTION = 0.25

_CHAIR_TITLE = re.compile(
    r"((vice|interim)-)?president|(bundestags|landtags|alters|vize)+präsident(in)?", re.IGNORECASE
)
_TIME_FRAGMENT = re.compile(r"#(?:.*&)?t=(?:npt:)?([^,&]*)(?:,([^&]*))?")


class OptvExtractor(Extractor):
    supports_local_files = True

    def __init__(self, client: HttpClient, base_url: str) -> None:
        super().__init__(client, base_url)
        self._base_session_page: Page | None = None  # set if `base_url` is itself a session file

    def list_requests(self, window: DateWindow) -> Iterator[CrawlRequest]:
        if "://" not in self.base_url:
            yield from self._list_local_files()
            return
        page = self.client.fetch_page(self.base_url)
        with wrap_parse_errors("a session file or a list of session files", page.url):
            text = page.body.decode("utf-8-sig").lstrip()
            if text.startswith("{"):
                self._base_session_page = page
                revision_by_url = {self.base_url: ""}
            else:
                revision_by_url = _parse_listing(page, text)
            for url, revision in revision_by_url.items():
                yield CrawlRequest(urlsplit(url).path, url, revision=normalize_text(revision))

    def extract_sittings(self, request: CrawlRequest) -> list[Sitting]:
        page = self._load_page(request.url)
        with wrap_parse_errors("an Open Parliament TV session file", request.url):
            payload = json.loads(page.body)
            metadata, speeches = payload["meta"], payload["data"]
            if not speeches:
                return []
            parliament = normalize_text(speeches[0]["parliament"])
            days = [entry["dateStart"][:10] for entry in (metadata, *speeches) if entry.get("dateStart")]
            sitting_id = f"{parliament}-{normalize_text(metadata['session'])}"
            sitting = Sitting(sitting_id, date.fromisoformat(days[0]), parliament.lower())
            speech_counts = Counter(url for url in map(_get_download_url, speeches) if url)
            if any(speech.get("people") for speech in speeches):
                for position, speech in enumerate(speeches, 1):
                    speech_id = f"{sitting_id}-{normalize_text(speech.get('speechIndex')) or position}"
                    is_video_shared = speech_counts[_get_download_url(speech)] > 1
                    _add_speech(sitting, page, speech, speech_id, is_video_shared=is_video_shared)
            return [sitting]

    def _list_local_files(self) -> list[CrawlRequest]:
        root = Path(self.base_url).resolve()
        directory = root / "processed" if (root / "processed").is_dir() else root
        paths = [root] if root.is_file() else sorted(directory.glob("[!.]*.[jJ][sS][oO][nN]"))
        if not paths:
            raise MmidError(f"--base-url {self.base_url}: no .json file found")
        return [CrawlRequest(path.name, str(path)) for path in paths]

    def _load_page(self, location: str) -> Page:
        """Load a URL or an absolute path."""
        path = Path(location)
        if not path.is_absolute():
            if self._base_session_page and location == self.base_url:
                return self._base_session_page
            return self.client.fetch_page(location)
        try:
            if path.stat().st_size > MAX_PAGE_BYTES:
                raise PageTooLargeError(MAX_PAGE_BYTES)
            return Page("", path.read_bytes())
        except FileNotFoundError:
            raise NotFoundError("no such file") from None
        except OSError as error:
            raise ItemError.from_os_error(error) from None


def _parse_listing(page: Page, text: str) -> dict[str, Any]:
    """Map each session file's URL to its revision, from a GitHub API directory listing or an HTML index."""
    if text.startswith("["):
        entries = [entry for entry in json.loads(text) if entry["download_url"]]
        revisions = {page.resolve_link(entry["download_url"]): entry.get("sha", "") for entry in entries}
    else:
        revisions = {page.resolve_link(href): "" for href in parse_html(text).xpath("//a/@href")}
    revisions = {url: revision for url, revision in revisions.items() if urlsplit(url).path.lower().endswith(".json")}
    if not revisions:
        raise LookupError("no session files")
    return revisions


def _add_speech(sitting: Sitting, page: Page, speech: dict[str, Any], speech_id: str, *, is_video_shared: bool) -> None:
    """Add the speech to `sitting` as a turn, or count the reason for skipping it."""
    is_swedish = sitting.chamber == riksdag.CHAMBER
    speakers = [entry for entry in ensure_list(speech.get("people")) if entry.get("context") == "main-speaker"]
    speaker = speakers[0] if speakers else {}
    name = normalize_text(speaker.get("label"))
    passages = _list_spoken_passages(speech)
    total_length = sum(len(_get_passage_text(passage)) for passage in passages)
    speaker_passages = [passage for passage in passages if _is_same_name(normalize_text(passage.get("speaker")), name)]
    text = normalize_text(" ".join(map(_get_passage_text, speaker_passages)))

    if is_swedish and sitting.day < riksdag.FIRST_RELIABLE_DAY:
        sitting.skip_turn(SKIP_UNRELIABLE_TIMES)
    elif parse_number((speech.get("debug") or {}).get("confidence")) <= CONFIDENCE_THRESHOLD:
        sitting.skip_turn(SKIP_LOW_CONFIDENCE)
    elif len({entry.get("label") for entry in speakers}) > 1 or (
        name and len(text) < (1 - MAX_OTHER_SPEAKER_FRACTION) * total_length
    ):
        sitting.skip_turn(SKIP_SEVERAL_SPEAKERS)
    else:
        titles = [speaker.get("role"), *(passage.get("speakerstatus") for passage in speaker_passages)]
        is_chair = any(_is_chair_title(normalize_text(title)) for title in titles)
        if is_swedish:
            person = riksdag.create_riksdag_person(name, speaker.get("originPersonID"))
        else:
            person = _create_wikidata_person(name, normalize_text(speaker.get("wid")))
        video = _parse_video(speech["media"], page, speech_id, sitting.day)
        start, end = _parse_times(speech["media"], is_video_shared=is_video_shared)
        sitting.add_turn(Turn(speech_id, person, video, start, end, is_chair, text))


def _list_spoken_passages(speech: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the passages of the first transcript, without comments such as applause."""
    transcripts = ensure_list(speech.get("textContents"))
    passages = ensure_list(transcripts[0].get("textBody")) if transcripts else []
    return [passage for passage in passages if passage.get("type", "speech") == "speech"]


def _get_passage_text(passage: dict[str, Any]) -> str:
    sentences = ensure_list(passage.get("sentences"))
    return normalize_text(passage.get("text") or " ".join(sentence["text"] for sentence in sentences))


def _is_same_name(transcript_name: str, speaker_name: str) -> bool:
    """The transcript may add a title or drop a first name. An empty name matches any speaker."""
    transcript_words = set(transcript_name.casefold().split())
    speaker_words = set(speaker_name.casefold().split())
    return transcript_words <= speaker_words or speaker_words <= transcript_words


def _is_chair_title(title: str) -> bool:
    return bool(_CHAIR_TITLE.fullmatch(title)) or riksdag.is_riksdag_chair(title)


def _create_wikidata_person(name: str, wikidata_id: str) -> Person:
    person_id = wikidata_id if re.fullmatch(r"Q\d+", wikidata_id) else ""
    return Person(person_id, name, f"https://www.wikidata.org/wiki/{person_id}")


def _list_video_urls(media: dict[str, Any]) -> list[str]:
    return [media[key] for key in ("videoFileURI", "videoStreamURI") if media.get(key)]


def _get_preferred_url(media: dict[str, Any]) -> str:
    return next(iter(_list_video_urls(media)), "")


def _get_download_url(speech: dict[str, Any]) -> str:
    """Return the URL that is fetched for the speech, which excludes any `#t=` fragment."""
    return _get_preferred_url(speech["media"]).partition("#")[0]


def _parse_video(media: dict[str, Any], page: Page, speech_id: str, day: date) -> Video:
    urls = [page.resolve_link(url.partition("#")[0]) for url in _list_video_urls(media)]
    video_id = normalize_text(media.get("originMediaID"))
    if not video_id and urls:
        video_id = PurePosixPath(urlsplit(urls[0]).path).stem
    return create_video(video_id or compute_digest(speech_id)[:8], day, urls)


def _parse_times(media: dict[str, Any], *, is_video_shared: bool) -> tuple[float, float | None]:
    """Return the start and end in seconds, from a `#t=` fragment or else the stated offset.

    A video that several speeches share needs one of the two. The start is NaN if it is unknown.
    """
    duration = parse_number(media.get("duration"))
    url = _get_preferred_url(media)
    if fragment := _TIME_FRAGMENT.search(url):
        try:
            start = parse_seconds(fragment[1] or "0")
            return start, parse_seconds(fragment[2]) if fragment[2] else start + duration
        except ValueError:
            return math.nan, None
    start = parse_number((media.get("additionalInformation") or {}).get("startOffset"))
    if is_video_shared or start > 0:
        # A URL with a range in its query may return either the clip or the entire video.
        may_be_trimmed = not is_video_shared and "?" in url
        return math.nan if may_be_trimmed else start, start + duration
    return 0, None if math.isnan(duration) else duration
