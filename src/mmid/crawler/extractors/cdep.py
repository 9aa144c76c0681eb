"""The Romanian Chamber of Deputies: a calendar per year, a page per day, and a transcript per sitting."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

from bs4 import UnicodeDammit

from mmid.crawler.extractors.base import Extractor, create_video
from mmid.crawler.extractors.cdep_transcript import (
    Block,
    Mandate,
    Speaker,
    assign_speakers,
    fold_text,
    parse_blocks,
    split_name,
)
from mmid.crawler.extractors.parsing import Element, extract_text, parse_html, wrap_parse_errors
from mmid.crawler.http_client import HttpClient
from mmid.crawler.http_response import NotFoundError
from mmid.crawler.page_cache import Page
from mmid.crawler.schema import EARLIEST_DAY, CrawlRequest, DateWindow, Person, Sitting, Turn

CHAMBER = "ro"
FIRST_VIDEO_YEAR = 2003
# One per site layout, newest first. All other pages are reached by links.
CALENDAR_PATHS = ("/ords/pls/steno/steno2015.calendar", "/pls/steno/steno2015.calendar", "/pls/steno/steno.calendar")

_VIDEO_URL = re.compile(
    r"""[^\s"'<>(),=]{1,500}\.(?:mp4|m4v|webm|flv|wmv|m3u8)(?:\?[^\s"'<>]*)?(?![\w./])""", re.IGNORECASE
)
_PLAYER_URL = re.compile(r"""[^\s"'<>(),]{0,200}htp_jwplayer\?[^\s"'<>]+""")


@dataclass(frozen=True)
class Document:
    """A parsed HTML page."""

    page: Page
    markup: str
    root: Element

    @property
    def main_content(self) -> Element:
        """The page without its navigation menus."""
        return next(iter(self.root.xpath("//*[@id='olddiv' or @id='pageContent']")), self.root)

    @property
    def has_sitting_heading(self) -> bool:
        headings = self.root.xpath("//title | //h1 | //h2 | //h3 | //*[@class='headline'] | //*[@id='olddiv']")
        return any(fold_text(extract_text(heading)).startswith("sedint") for heading in headings)

    def find_links(self, procedure: str, *, include_menus: bool = False) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the URL and query parameters of each link to one of the site's PL/SQL procedures."""
        for href in (self.root if include_menus else self.main_content).xpath(".//a/@href"):
            if re.search(rf"\bsteno(2015)?\.{procedure}\?", href):
                query = {key: values[0] for key, values in parse_qs(urlsplit(href).query).items()}
                yield self.page.resolve_link(href), query


class CdepExtractor(Extractor):
    default_base_url = "https://www.cdep.ro"
    default_delay_seconds = 60.0  # other scrapers triggered the site's captcha at three requests a minute

    def __init__(self, client: HttpClient, base_url: str) -> None:
        super().__init__(client, re.sub(r"(/ords)?/pls$", "", base_url.rstrip("/")))
        self._calendar_paths = list(CALENDAR_PATHS)
        self._person_ids: dict[Mandate, list[str]] = {}

    def list_requests(self, window: DateWindow) -> Iterator[CrawlRequest]:
        first_year = min(FIRST_VIDEO_YEAR, window.until.year) if window.since == EARLIEST_DAY else window.since.year
        last_year = min(window.until, date.today()).year
        for year in range(first_year, last_year + 1):
            for day, url in _parse_calendar(self._fetch_calendar(year)):
                if day in window:
                    yield CrawlRequest(str(day), url, day)

    def extract_sittings(self, request: CrawlRequest) -> list[Sitting]:
        assert request.day
        day_document = self._fetch_document(request.url)
        with wrap_parse_errors("a day's list of sittings", day_document.page.url):
            summary_urls = {query["ids"]: url for url, query in day_document.find_links("sumar") if query.get("ids")}
            transcript_ids = [query["ids"] for _, query in day_document.find_links("stenograma") if query.get("ids")]
            if not summary_urls and not transcript_ids and not day_document.has_sitting_heading:
                raise LookupError("no sittings")
            sitting_ids = list(dict.fromkeys([*transcript_ids[:1], *summary_urls]))
            if not all(map(str.isdecimal, sitting_ids)):
                raise ValueError("a sitting ID is not a number")
        # The page of a day with one sitting is that sitting's summary. A list of several may link to their transcripts
        # too, but it does not assign the videos, so each summary is fetched.
        if transcript_ids and len(sitting_ids) == 1:
            summary_urls = {}
        sittings = []
        for sitting_id in sitting_ids:
            summary = self._fetch_document(summary_urls[sitting_id]) if sitting_id in summary_urls else day_document
            sittings.append(self._extract_sitting(sitting_id, request.day, summary))
        return sittings

    def _fetch_document(self, url: str) -> Document:
        page = self.client.fetch_page(url)
        # The site has used both encodings, and its pages declare them incorrectly.
        markup = UnicodeDammit(page.body, ["utf-8", "iso-8859-2"]).unicode_markup or ""
        with wrap_parse_errors("an HTML page", page.url):
            return Document(page, markup, parse_html(markup))

    def _fetch_calendar(self, year: int) -> Document:
        """Fall back to older layouts. A path that returned 404 is not tried again."""
        while True:
            try:
                return self._fetch_document(f"{self.base_url}{self._calendar_paths[0]}?cam=2&an={year}&TIP=0&idl=1")
            except NotFoundError:
                if len(self._calendar_paths) == 1:
                    raise
                del self._calendar_paths[0]

    def _extract_sitting(self, sitting_id: str, day: date, summary: Document) -> Sitting:
        sitting = Sitting(sitting_id, day, CHAMBER)
        transcripts = self._fetch_transcripts(sitting_id, summary)
        blocks = _parse_transcripts(transcripts)
        if not blocks:
            return sitting
        with wrap_parse_errors("a page with a video URL", summary.page.url):
            video_urls = self._find_video_urls(sitting_id, [summary, transcripts[0]])
            video = create_video(sitting_id, day, video_urls, stem=f"cdep-{sitting_id}")
        seen_block_ids = set()
        for speech in assign_speakers(blocks):
            if isinstance(speech, str):
                sitting.skip_turn(speech)
            elif speech.block.id not in seen_block_ids:
                block = speech.block
                seen_block_ids.add(block.id)
                person = self._resolve_person(speech.speaker, transcripts[0].page)
                speech_id = f"{sitting_id}-{block.id}"
                sitting.add_turn(Turn(speech_id, person, video, block.start, block.end, speech.is_chair, block.text))
        return sitting

    def _fetch_transcripts(self, sitting_id: str, summary: Document) -> list[Document]:
        """Prefer the single page with the full transcript, if it has times, since every request risks the captcha."""
        with wrap_parse_errors("a sitting's summary", summary.page.url):
            links = [
                (url, query)
                for url, query in summary.find_links("stenograma", include_menus=True)
                if query.get("ids") == sitting_id and query.get("idl", "1") == "1" and "prn" not in query
            ]
            if not links and not summary.has_sitting_heading:
                raise LookupError("no transcript links")
        # Agenda sub-items, such as "12,001", repeat the text of their item.
        item_urls = {int(query["idm"]): url for url, query in links if query.get("idm", "").isdecimal()}
        full_transcript_urls = [url for url, query in links if "idm" not in query]
        full_transcript_urls += [re.sub(r"idm=\d+&|&idm=\d+$", "", url) for url in item_urls.values()]
        transcripts: list[Document] = []
        if full_transcript_urls:
            with suppress(NotFoundError):
                transcripts = [self._fetch_document(full_transcript_urls[0])]
        if item_urls and not (transcripts and "START=" in transcripts[0].markup):
            transcripts = [self._fetch_document(item_urls[item_number]) for item_number in sorted(item_urls)]
        return transcripts

    def _find_video_urls(self, sitting_id: str, documents: list[Document]) -> list[str]:
        """Search the documents, and then the first player or launcher page that they open."""
        player_urls: list[str] = []
        for document in documents:
            snippets = document.main_content.xpath(".//@href | .//@src | .//@onclick | .//@data-src | .//script/text()")
            text = " ".join(snippet for snippet in snippets if "htp_jwplayer" not in snippet)
            if video_urls := _parse_video_urls(text, document.page):
                return video_urls
            player_urls += map(document.page.resolve_link, _PLAYER_URL.findall(" ".join(snippets)))
            launcher_links = document.find_links("ram", include_menus=True)
            player_urls += [url for url, query in launcher_links if query.get("rmfile") == f"IDS:{sitting_id}"]
        if not player_urls:
            return []
        with suppress(NotFoundError):
            player = self.client.fetch_page(player_urls[0])
            if video_urls := _parse_video_urls(player.body.decode(errors="replace").replace("\\/", "/"), player):
                return video_urls
        stream_parameter = unquote(player_urls[0].partition("stream=")[2].partition("&")[0])
        return _parse_video_urls(stream_parameter, documents[0].page)

    def _resolve_person(self, speaker: Speaker, transcript_page: Page) -> Person:
        """A member's ID is the earliest mandate that their profile lists."""
        mandate = speaker.mandate
        if mandate is None:
            return Person("", speaker.name)
        profile_url = transcript_page.resolve_link(speaker.profile_href)
        if mandate not in self._person_ids:
            self._person_ids[mandate] = self._fetch_person_ids(profile_url, mandate, speaker.name)
        person_id, *alternate_ids = self._person_ids[mandate]
        return Person(person_id, speaker.name, profile_url, tuple(alternate_ids))

    def _fetch_person_ids(self, profile_url: str, mandate: Mandate, name: str) -> list[str]:
        person_ids = self.client.cache.get_person_ids(mandate.id)
        if person_ids is None:
            try:
                profile = self._fetch_document(profile_url)
            except NotFoundError:
                return [mandate.id]
            person_ids = _parse_person_ids(profile, mandate, name)
            self.client.cache.put_person_ids(mandate.id, person_ids)
        return person_ids


def _parse_calendar(calendar: Document) -> list[tuple[date, str]]:
    """Return each sitting day with the URL of its page."""
    with wrap_parse_errors("a calendar of sittings", calendar.page.url):
        url_by_date = {query["dat"]: url for url, query in calendar.find_links("data") if query.get("dat")}
        stated_count = re.search(r"zile gasite: ?(\d+)", fold_text(extract_text(calendar.main_content)))
        is_complete = len(url_by_date) == int(stated_count[1]) if stated_count else bool(url_by_date)
        if not is_complete:
            raise LookupError("days are missing")
    days = []
    for date_text, url in url_by_date.items():
        with suppress(ValueError):  # the site has listed invalid dates
            days.append((date.fromisoformat(date_text), url))
    return days


def _parse_transcripts(transcripts: list[Document]) -> list[Block]:
    """Return the blocks of all pages, or none if no timed speech is published yet."""
    blocks: list[Block] = []
    for transcript in transcripts:
        with wrap_parse_errors("a transcript with times", transcript.page.url):
            page_blocks = parse_blocks(transcript.markup)
            has_times = any(block.id for block in page_blocks)
            has_speakers = any(block.speakers for block in page_blocks)
            if not has_times and (has_speakers or not transcript.has_sitting_heading):
                raise LookupError("no time markers")
        blocks += page_blocks
    if not any(block.id and block.text for block in blocks):
        return []
    with wrap_parse_errors("a transcript with speakers", transcripts[0].page.url):
        if not any(block.speakers for block in blocks):
            raise LookupError("no speaker labels")
    return blocks


def _parse_person_ids(profile: Document, mandate: Mandate, name: str) -> list[str]:
    """Return the IDs of the member's mandates, earliest first, and then those derived from speaker numbers."""
    with wrap_parse_errors("a member's profile", profile.page.url):
        linked_mandates = set(filter(None, map(Mandate.from_link, profile.root.xpath("//a/@href"))))
        speech_list_links = profile.find_links("lista", include_menus=True)
        speaker_numbers = {query["idv"] for _, query in speech_list_links if query.get("idv")}
        if not linked_mandates and not speaker_numbers:
            raise LookupError("no mandates")
    # Within its own legislature, a profile also links to the previous and the next member.
    candidates = [candidate for candidate in linked_mandates if candidate.legislature != mandate.legislature]
    link_counts = Counter(candidate.legislature for candidate in candidates)
    mandates = [mandate, *(candidate for candidate in candidates if link_counts[candidate.legislature] == 1)]
    mandate_ids = [member_mandate.id for member_mandate in sorted(mandates)]
    # Speaker numbers are only inferred to be stable, so one joins two mandates only if the name matches too.
    name_key = "-".join(sorted(split_name(name)))
    return [*mandate_ids, *(f"cdep-idv-{number}-{name_key}" for number in sorted(speaker_numbers))]


def _parse_video_urls(text: str, page: Page) -> list[str]:
    """Return the URLs of one video, files before HLS playlists, or none if `text` refers to several videos."""
    urls = [page.resolve_link(href) for href in dict.fromkeys(_VIDEO_URL.findall(text))]
    urls = [url for url in urls if url.startswith(("http:", "https:"))]
    file_urls = [url for url in urls if ".m3u8" not in url.lower()]
    playlist_urls = [url for url in urls if url not in file_urls]
    file_stems = {PurePosixPath(url.partition("?")[0]).stem for url in file_urls}
    if len(file_stems) > 1 or (not file_urls and len(playlist_urls) > 1):
        return []  # the transcript's times could refer to any of them
    return file_urls + playlist_urls
