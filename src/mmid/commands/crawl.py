"""`mmid crawl`: download a parliament's sitting videos and its official speaker times."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import CommandConfig, ExcludeOption, Option, OutputOption, RetryOption
from mmid.crawler.extractors.registry import EXTRACTORS, load_extractor_class
from mmid.errors import ItemError, MmidError, UsageError
from mmid.manifest.inputs import STATE_DIRECTORY, StrPath, read_excluded_people
from mmid.manifest.text import format_count
from mmid.storage.artifacts import INDEX_TABLE, OutputSpec, PersonTable, SharedFiles
from mmid.storage.output_directory import DATABASE_FILE, PERSISTENT_DIRECTORY, OutputDirectory, open_output_directory
from mmid.storage.result import Result

if TYPE_CHECKING:
    from mmid.crawler.crawler import Crawler
    from mmid.crawler.url_policy import UrlPolicy

MAX_DELAY_SECONDS = 3600
PEOPLE_FILE = "people.csv"
PENDING_FILE = "pending.csv"

_VIDEO_PANEL = "Videos"
_HTTP_PANEL = "HTTP client"
_SOURCE_HELP = ", ".join(f"{name} ({spec.description})" for name, spec in EXTRACTORS.items())


def erase_crawl_state(output: OutputDirectory, person: str) -> None:
    """Delete the person's stored turns, and the cached pages that they were parsed from."""
    from mmid.crawler.page_cache import PageCache
    from mmid.crawler.state_store import CrawlStateStore

    CrawlStateStore(output.state).erase_person(person)
    PageCache(output.persistent_directory).clear()


OUTPUT_SPEC = OutputSpec(
    "crawl",
    (
        SharedFiles("videos/**"),  # a sitting's video shows others too, so only the user deletes it
        INDEX_TABLE,
        PersonTable(PEOPLE_FILE),
        SharedFiles(PENDING_FILE),
    ),
    erase_state=erase_crawl_state,
)


@dataclass(frozen=True)
class CrawlConfig(CommandConfig):
    source: Annotated[str, Option(f"One of {_SOURCE_HELP}.", is_argument=True)]
    out: OutputOption
    _: KW_ONLY
    since: Annotated[
        str | date | None, Option("First day of debate: a date, or an age such as 14d or 2w.", metavar="DAY")
    ] = None
    until: Annotated[str | date | None, Option("Last day of debate.", metavar="DAY")] = None
    limit: Annotated[int | None, Option("Stop after this many new or changed sittings.", minimum=1)] = None
    dry_run: Annotated[bool, Option("List what would be fetched, and write nothing.")] = False
    aliases: Annotated[StrPath | None, Option("CSV file of alias,person that merges IDs.", metavar="FILE")] = None
    no_video: Annotated[bool, Option("Fetch only the tables.", panel=_VIDEO_PANEL)] = False
    video_url: Annotated[
        str | None, Option("URL of the videos, with {id}, {date} or {year}.", metavar="TEMPLATE", panel=_VIDEO_PANEL)
    ] = None
    video_dir: Annotated[
        StrPath | None, Option("Local videos, named by ID or date.", metavar="DIR", panel=_VIDEO_PANEL)
    ] = None
    refetch: Annotated[bool, Option("Download deleted videos of these days again.", panel=_VIDEO_PANEL)] = False
    base_url: Annotated[
        StrPath | None,
        Option("Base URL of the site; for optv, a URL or directory.", metavar="URL", panel=_HTTP_PANEL, cli_type=str),
    ] = None
    delay: Annotated[
        float | None,
        Option(
            "Interval between requests to one host.",
            metavar="SECONDS",
            minimum=0,
            maximum=MAX_DELAY_SECONDS,
            default_text="60 for cdep, else 1",
            panel=_HTTP_PANEL,
        ),
    ] = None
    contact: Annotated[
        str | None, Option("Your e-mail address or URL, sent in the User-Agent.", metavar="ADDRESS", panel=_HTTP_PANEL)
    ] = None
    old_tls: Annotated[bool, Option("Allow SHA-1 ciphers. Certificates are still verified.", panel=_HTTP_PANEL)] = False
    exclude: ExcludeOption = None
    retry: RetryOption = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.contact and not (self.contact.isascii() and self.contact.isprintable()):
            raise UsageError("--contact must be an e-mail address or URL in printable ASCII")


@define_command(
    CrawlConfig,
    OUTPUT_SPEC,
    group=CommandGroup.DATASET,
    example="mmid crawl riksdag --since 14d -o raw",
    terminal_columns=("session", "sitting", "fetch", "address"),
)
def crawl(config: CrawlConfig) -> Result:
    """Download a parliament's sitting videos and the table of who spoke when.

    The sittings are added to `out`, and the result lists every speech that it holds.
    """
    from mmid.crawler.crawler import Crawler, CrawlSettings
    from mmid.crawler.date_window import parse_date_window
    from mmid.crawler.http_client import HttpClient
    from mmid.crawler.page_cache import PageCache
    from mmid.crawler.person_ids import PersonIdResolver, read_aliases
    from mmid.crawler.state_store import CrawlStateStore
    from mmid.crawler.video_library import VideoLibrary
    from mmid.crawler.video_overrides import VideoOverrides

    extractor_class = load_extractor_class(config.source)
    settings = CrawlSettings(
        source=config.source,
        window=parse_date_window(config.since, config.until),
        limit=config.limit,
        skip_videos=config.no_video,
        dry_run=config.dry_run,
    )
    base_url = str(config.base_url or extractor_class.default_base_url)
    if not base_url:
        raise UsageError(f"{config.source} requires --base-url: the URL or directory of its files")
    overrides = VideoOverrides(config.video_url, config.video_dir)
    is_local_source = extractor_class.supports_local_files and "://" not in base_url
    policy = _create_url_policy(
        {"--base-url": "" if is_local_source else base_url, "--video-url": overrides.example_url}
    )
    aliases = {} if config.aliases is None else read_aliases(config.aliases)
    resolver = PersonIdResolver(aliases, read_excluded_people(config.exclude))
    root = Path(config.out).resolve()

    with _open_temporary_copy(root) if config.dry_run else open_output_directory(config.out, OUTPUT_SPEC) as output:
        if config.retry:
            output.failure_log.clear_stored()
            CrawlStateStore(output.state).delete_rejected_downloads()
        scratch_directory = None if config.dry_run else output.scratch_directory
        client = HttpClient(
            policy,
            PageCache(root / STATE_DIRECTORY / PERSISTENT_DIRECTORY, scratch_directory),
            delay_seconds=extractor_class.default_delay_seconds if config.delay is None else config.delay,
            contact=config.contact or "",
            allow_legacy_tls=config.old_tls,
        )
        with closing(client):
            videos = VideoLibrary(output, root, client, refetch=config.refetch)
            crawler = Crawler(settings, extractor_class(client, base_url), output, videos, overrides, resolver)
            try:
                crawler.run()
            except (MmidError, OSError):
                if crawler.sittings and not config.dry_run:
                    with suppress(OSError):  # if the disk is full, the next run builds the tables from the database
                        _publish_tables(crawler, output)
                raise
        return _build_dry_run_result(crawler, output) if config.dry_run else _publish_tables(crawler, output)


def _create_url_policy(url_by_flag: dict[str, str]) -> UrlPolicy:
    from mmid.crawler.url_policy import UrlPolicy, parse_http_url

    user_urls = []
    for flag, url in url_by_flag.items():
        if url:
            try:
                user_urls.append(parse_http_url(url))
            except ItemError as error:
                raise UsageError(f"{flag} {error}") from None
    return UrlPolicy(user_urls)


@contextmanager
def _open_temporary_copy(root: Path) -> Iterator[OutputDirectory]:
    """Open a temporary output directory with a copy of the state database in `root`, for a dry run."""
    with tempfile.TemporaryDirectory(prefix="mmid-") as temporary_root:
        if (root / STATE_DIRECTORY).exists():
            database_copy = Path(temporary_root, STATE_DIRECTORY, DATABASE_FILE)
            database_copy.parent.mkdir()
            with open_output_directory(root, OUTPUT_SPEC):  # holds the lock during the copy
                shutil.copyfile(root / STATE_DIRECTORY / DATABASE_FILE, database_copy)
        with open_output_directory(temporary_root, OUTPUT_SPEC) as output:
            yield output


def _build_dry_run_result(crawler: Crawler, output: OutputDirectory) -> Result:
    from mmid.crawler.tables import build_action_table

    summary = f"would fetch {format_count(crawler.changed_count, 'sitting')}"
    return Result(build_action_table(crawler.actions), summary, output.notes, output.failures)


def _publish_tables(crawler: Crawler, output: OutputDirectory) -> Result:
    from mmid.crawler.tables import build_pending_table, build_people_table, build_speech_table, collect_speeches

    speeches, skipped_counts = collect_speeches(
        crawler.sittings.values(), crawler.resolver, crawler.videos.get_file, output.root
    )
    people_table = build_people_table(speeches)
    pending_table = build_pending_table(crawler.states)
    for unknown_id, known_id in crawler.resolver.find_misspelled_ids(crawler.known_people).items():
        output.notes.append(f"no person has the ID {unknown_id}; did you mean {known_id}?")
    if skipped_counts:
        counts = ", ".join(f"{count:,} with {reason}" for reason, count in sorted(skipped_counts.items()))
        output.notes.append(f"turns skipped: {counts}")
    if pending_table.rows:
        note = f"waiting for a video or transcript: {len(pending_table.rows):,}, in {PENDING_FILE}"
        if any(state.pending_reason == "video" for state in crawler.states.values()):
            note += "; if the site publishes no video, pass --video-url or --video-dir"
        output.notes.append(note)
    output.stage_table(PEOPLE_FILE, people_table)
    output.stage_table(PENDING_FILE, pending_table)
    summary = (
        f"{format_count(len(speeches), 'speech', 'speeches')} "
        f"by {format_count(len(people_table.rows), 'person', 'people')} "
        f"({format_count(crawler.changed_count, 'sitting')} new or changed)"
    )
    return output.finish(build_speech_table(speeches), summary, prune=False)
