"""Fetched pages, and the on-disk cache that lets a later run request them conditionally."""

import gzip
import json
import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import urljoin

import msgspec

from mmid.crawler.schema import PageHeader
from mmid.manifest.hashing import compute_digest

CACHE_DIRECTORY_NAME = "pages"

Header = TypeVar("Header")


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    body: bytes
    conditional_headers: dict[str, str] = field(default_factory=dict)  # request headers that revalidate this body

    def resolve_link(self, href: str) -> str:
        try:
            return urljoin(self.url, href.strip())
        except ValueError:
            return href  # the client rejects it if it is ever fetched


class PageCache:
    """One gzip file per key, holding a line of JSON and then the body.

    Args:
        persistent_directory: That of the output directory.
        scratch_directory: For atomic writes. If None, the cache is read-only.
    """

    def __init__(self, persistent_directory: Path, scratch_directory: Path | None = None) -> None:
        self._directory = persistent_directory / CACHE_DIRECTORY_NAME
        self._scratch_directory = scratch_directory

    def get_page(self, url: str) -> Page | None:
        entry = self._read_entry(url, PageHeader)
        if entry is None:
            return None
        header, body = entry
        return Page(header.url, body, header.conditional_headers)

    def put_page(self, url: str, page: Page) -> None:
        if page.conditional_headers:  # without a validator, the page must be fetched in full anyway
            self._write_entry(url, PageHeader(page.url, page.conditional_headers), page.body)

    def get_person_ids(self, key: str) -> list[str] | None:
        """Return the IDs that an extractor stored to avoid fetching a profile again."""
        entry = self._read_entry(key, list[str])
        return entry[0] if entry else None

    def put_person_ids(self, key: str, person_ids: list[str]) -> None:
        self._write_entry(key, person_ids, b"")

    def clear(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def _read_entry(self, key: str, header_type: type[Header]) -> tuple[Header, bytes] | None:
        try:
            header, _, body = gzip.decompress((self._directory / compute_digest(key)).read_bytes()).partition(b"\n")
            return msgspec.convert(json.loads(header), header_type), body
        except (OSError, EOFError, ValueError, zlib.error, msgspec.ValidationError):
            return None  # a missing or corrupt entry is a cache miss

    def _write_entry(self, key: str, header: PageHeader | list[str], body: bytes) -> None:
        if self._scratch_directory is None:
            return
        self._directory.mkdir(parents=True, exist_ok=True)
        content = json.dumps(msgspec.to_builtins(header)).encode() + b"\n" + body
        scratch_path = self._scratch_directory / compute_digest(key)
        scratch_path.write_bytes(gzip.compress(content, compresslevel=1, mtime=0))
        scratch_path.replace(self._directory / scratch_path.name)
