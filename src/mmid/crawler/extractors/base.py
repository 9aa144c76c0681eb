"""The base class of extractors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import date
from pathlib import PurePosixPath
from typing import ClassVar
from urllib.parse import urlsplit

from mmid.crawler.http_client import HttpClient
from mmid.crawler.schema import CrawlRequest, DateWindow, Sitting, Video
from mmid.manifest.file_types import RECORDING_SUFFIXES
from mmid.manifest.hashing import compute_digest
from mmid.storage.file_names import make_safe_names


class Extractor(ABC):
    """Reads one parliament's site. Both methods raise `ItemError` for a page that they cannot fetch or parse.

    Attributes:
        default_base_url: Empty if the user must pass --base-url.
        default_delay_seconds: The interval between requests to one host.
        supports_local_files: Whether --base-url may be a file or directory.
    """

    default_base_url: ClassVar[str] = ""
    default_delay_seconds: ClassVar[float] = 1.0
    supports_local_files: ClassVar[bool] = False

    def __init__(self, client: HttpClient, base_url: str) -> None:
        self.client = client
        self.base_url = base_url

    @abstractmethod
    def list_requests(self, window: DateWindow) -> Iterable[CrawlRequest]:
        """List every page or file that may contain a sitting in `window`."""

    @abstractmethod
    def extract_sittings(self, request: CrawlRequest) -> list[Sitting]:
        """Fetch and parse one request. It stays pending if it has no sitting, or one without a transcript."""


def create_video(video_id: str, day: date, urls: Iterable[str], *, stem: str = "") -> Video:
    """Create a `Video` and choose its file name.

    Args:
        urls: In order of preference. Empty strings are dropped.
        stem: Follows the date in the file name. By default it is derived from the first URL, so that sittings that
            share a video download it once.
    """
    video_urls = tuple(url for url in urls if url)
    url_parts = urlsplit(video_urls[0] if video_urls else video_id)
    url_path = PurePosixPath(url_parts.path)
    suffix = ".mp4"
    if not stem:
        url_digest = compute_digest(url_parts.hostname, str(url_path), url_parts.query)[:8]
        stem = f"{make_safe_names([url_path.stem])[url_path.stem]}~{url_digest}"
        if url_path.suffix.lower() in RECORDING_SUFFIXES:
            suffix = url_path.suffix.lower()
    return Video(video_id, f"videos/{day}-{stem}{suffix}", video_urls)
