"""The Swedish Riksdag's open data API: a paginated document list, then one response per debate."""

import json
import math
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import quote, urljoin

from mmid.crawler.extractors.base import Extractor, create_video
from mmid.crawler.extractors.parsing import (
    ensure_list,
    extract_text,
    normalize_text,
    parse_html,
    parse_number,
    wrap_parse_errors,
)
from mmid.crawler.http_client import HttpClient
from mmid.crawler.http_response import HTTPStatusError, NotFoundError
from mmid.crawler.page_cache import Page
from mmid.crawler.schema import (
    EARLIEST_DAY,
    SKIP_UNRELIABLE_TIMES,
    CrawlRequest,
    DateWindow,
    Person,
    Sitting,
    Turn,
    Video,
)
from mmid.errors import ItemError

WEBSITE_URL = "https://www.riksdagen.se"
CHAMBER = "se"
DOCUMENT_TYPES = ("ip", "bet", "kam-fs", "kam-sd", "kam-ad")
# KBLab found that the official end times of earlier speeches are over a minute late in the median.
FIRST_RELIABLE_DAY = date(2012, 1, 1)
# A debate can follow its document by a summer recess, and a report may be dated by its later vote.
MAX_TIME_BEFORE_DEBATE = timedelta(days=180)
MAX_TIME_AFTER_DEBATE = timedelta(days=30)
MAX_LIST_PAGES = 1000

_PERSON_ID = re.compile(r"\d{1,20}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.ASCII)
# A paragraph, or in older responses a line, that is entirely in parentheses. An interjection nests the party in more.
_STAGE_DIRECTION = re.compile(r"(?:<p>\s*|^)\((?:[^()<]|\([^()<]*\))*\)(?:\s*</p>|[ \r]*$)", re.MULTILINE)
_API_FIELD_BY_WEBSITE_FIELD = {
    "speechNumber": "anf_nummer",
    "startPosition": "startpos",
    "speechSeconds": "anf_sekunder",
    "speaker": "talare",
    "speakerShort": "talare_kort",
    "stakeholderId": "intressent_id",
    "stakeholderId2": "intressent_id2",
    "speechText": "anf_text",
}


class RiksdagExtractor(Extractor):
    default_base_url = "https://data.riksdagen.se"

    def __init__(self, client: HttpClient, base_url: str) -> None:
        super().__init__(client, base_url.rstrip("/"))
        self._website_url = WEBSITE_URL if self.base_url == self.default_base_url else self.base_url

    def list_requests(self, window: DateWindow) -> Iterator[CrawlRequest]:
        # Without --since, the years whose times are unreliable are not listed at all.
        since = min(FIRST_RELIABLE_DAY, window.until) if window.since == EARLIEST_DAY else window.since
        until = min(window.until, max(since, date.today()))
        date_query = f"from={since - MAX_TIME_BEFORE_DEBATE}&tom={until + MAX_TIME_AFTER_DEBATE}"
        for document_type in DOCUMENT_TYPES:
            yield from self._list_documents(
                f"{self.base_url}/dokumentlista/?doktyp={document_type}&{date_query}&sz=200&utformat=json"
            )

    def extract_sittings(self, request: CrawlRequest) -> list[Sitting]:
        try:
            page = self.client.fetch_page(self._get_document_url(request.key))
        except NotFoundError:
            return []
        with wrap_parse_errors("a debate", page.url):
            payload = json.loads(page.body)
            if "props" in payload:
                return _parse_website_data(request.key, page, payload)
            status = payload["dokumentstatus"]
            speeches = ensure_list(status["debatt"]["anforande"]) if status.get("debatt") else []
            media_entries = ensure_list(status["webbmedia"]["media"]) if status.get("webbmedia") else []
            if not speeches and not media_entries and "dokument" not in status:
                raise LookupError("no debate, media or document")
            if not speeches and media_entries and media_entries[0].get("debateurl"):
                sittings = self._extract_from_website(request.key, media_entries[0]["debateurl"])
                if sittings:
                    return sittings
            return _parse_debate(request.key, page, speeches, media_entries)

    def _list_documents(self, url: str) -> Iterator[CrawlRequest]:
        """Follow the pagination that starts at `url`."""
        visited_urls = set()
        while url:
            page = self.client.fetch_page(url)
            visited_urls.add(url)
            with wrap_parse_errors("a document list", url):
                listing = json.loads(page.body)["dokumentlista"]
                if "dokument" not in listing and parse_number(listing.get("@traffar", 0)):
                    raise LookupError("hits without documents")
                for document in ensure_list(listing.get("dokument")):
                    document_id = normalize_text(document["dok_id"])
                    revision = normalize_text(document.get("systemdatum"))
                    yield CrawlRequest(document_id, self._get_document_url(document_id), revision=revision)
                next_href = listing.get("@nasta_sida")
                url = page.resolve_link(next_href) if next_href else ""
                if url in visited_urls or len(visited_urls) > MAX_LIST_PAGES:
                    raise ValueError("the pagination does not end")

    def _get_document_url(self, document_id: str) -> str:
        return f"{self.base_url}/dokumentstatus/{quote(document_id, safe='')}.json?utformat=json&utdata=debatt,media"

    def _extract_from_website(self, document_id: str, debate_path: str) -> list[Sitting]:
        """The debate's web page may list the speakers before the API does."""
        try:
            page = self.client.fetch_page(urljoin(self._website_url, debate_path))
        except HTTPStatusError:
            return []
        with wrap_parse_errors("a web TV page", page.url):
            script = parse_html(page.body.decode()).get_element_by_id("__NEXT_DATA__")
            return _parse_website_data(document_id, page, json.loads(script.text))


def create_riksdag_person(name: str, *raw_ids: object) -> Person:
    """Prefer the legacy numeric ID to the GUID. An ID of all zeros is a placeholder and is ignored."""
    candidates = {normalize_text(raw_id).lower() for raw_id in raw_ids}
    valid_ids = [candidate for candidate in candidates if _PERSON_ID.fullmatch(candidate) and candidate.strip("0-")]
    person_id, *alternate_ids = sorted(valid_ids, key=lambda candidate: (not candidate.isdecimal(), candidate)) or [""]
    return Person(person_id, name, f"https://data.riksdagen.se/personlista/?iid={person_id}", tuple(alternate_ids))


def is_riksdag_chair(title: str) -> bool:
    return bool(re.search(r"\btalman", title, re.IGNORECASE))


def _parse_website_data(document_id: str, page: Page, payload: dict[str, Any]) -> list[Sitting]:
    content = payload["props"]["pageProps"]["contentApiData"]
    # The date is midnight in Stockholm, written in UTC.
    day = (datetime.fromisoformat(content["broadcastInformation"]["date"]) + timedelta(hours=2)).date()
    video = content.get("video") or {}
    media_entry: dict[str, Any] = {"datum": str(day)}
    if not video.get("isLive"):
        media_entry |= {"downloadurl": video.get("downloadUrl"), "videofileurl": video.get("url")}
    speeches = [
        {_API_FIELD_BY_WEBSITE_FIELD[key]: speech[key] for key in speech if key in _API_FIELD_BY_WEBSITE_FIELD}
        for speech in ensure_list(content["speakers"])
    ]
    return _parse_debate(document_id, page, speeches, [media_entry])


def _parse_debate(document_id: str, page: Page, speeches: list[Any], media_entries: list[Any]) -> list[Sitting]:
    if not speeches and not media_entries:
        return []
    if len({entry.get("downloadurl") or entry.get("videofileurl") for entry in media_entries}) > 1:
        raise ItemError("lists several videos without assigning speeches to them", code="several_videos", url=page.url)
    first_speech = speeches[0] if speeches else {}
    media_entry = media_entries[0] if media_entries else {}
    timestamp = first_speech.get("anf_datum") or first_speech.get("datumtid") or media_entry["datum"]
    day = date.fromisoformat(timestamp[:10])
    urls = [page.resolve_link(media_entry[key]) for key in ("downloadurl", "videofileurl") if media_entry.get(key)]
    video = create_video(document_id, day, urls)
    field_names = {name for speech in speeches for name in speech}
    if speeches and day >= FIRST_RELIABLE_DAY and not {"anf_sekunder", "intressent_id"} <= field_names:
        raise LookupError("speeches without durations or person IDs")
    sitting = Sitting(document_id, day, CHAMBER)
    for position, speech in enumerate(speeches, 1):
        if day < FIRST_RELIABLE_DAY:
            sitting.skip_turn(SKIP_UNRELIABLE_TIMES)
        else:
            speech_id = f"{document_id}-{normalize_text(speech.get('anf_nummer')) or position}"
            sitting.add_turn(_parse_turn(speech_id, speech, video))
    return [sitting]


def _parse_turn(speech_id: str, speech: dict[str, Any], video: Video) -> Turn:
    start = parse_number(speech.get("startpos"))
    if math.isnan(start):
        start = parse_number(normalize_text(speech.get("video_url")).partition("#")[2].removeprefix("pos="))
    title = normalize_text(speech.get("talare"))
    name = normalize_text(speech.get("talare_kort")) or title
    return Turn(
        speech_id,
        create_riksdag_person(name, speech.get("intressent_id2"), speech.get("intressent_id")),
        video,
        start,
        end=start + parse_number(speech.get("anf_sekunder")),
        is_chair=is_riksdag_chair(f"{speech.get('anf_typ')} {title}"),
        text=extract_text(parse_html(_STAGE_DIRECTION.sub(" ", speech.get("anf_text") or ""))),
    )
