"""Resumable download of one video, from a plain file or an HLS playlist."""

import re
import shutil
from pathlib import Path

import httpx

from mmid.crawler.http_client import HttpClient
from mmid.crawler.http_response import MAX_PAGE_BYTES, RetryableHTTPError, get_content_length, stream_body
from mmid.crawler.page_cache import Page
from mmid.crawler.schema import DownloadState, HlsSegment, ResourceVersion, TrackProgress, compute_track_key
from mmid.crawler.state_store import CrawlStateStore
from mmid.errors import ItemError
from mmid.manifest.hashing import compute_digest
from mmid.runtime.progress import progress_callback

MAX_VIDEO_BYTES = 100 << 30
# A playlist rounds each segment's duration, so the muxed video may differ from their sum by both of these together.
HLS_TOLERANCE_SECONDS = 2.0
HLS_TOLERANCE_FRACTION = 0.02

_IDENTITY_ENCODING = {"Accept-Encoding": "identity"}  # byte ranges refer to the file as stored
_CONTENT_RANGE = re.compile(r"bytes (\d{1,15})-\d+/(\d{1,15}|\*)")
_MARKUP_PREFIX = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", re.IGNORECASE)


class LiveStreamError(ItemError):
    def __init__(self) -> None:
        super().__init__("is a live stream that has not ended", code="live_stream")


class VideoTooLargeError(ItemError):
    def __init__(self) -> None:
        super().__init__(f"exceeds the video size limit of {MAX_VIDEO_BYTES >> 30} GB", code="video_too_large")


class InvalidVideoError(ItemError):
    """A complete download is not readable media.

    It has one code for all causes, so that a later run can report the same failure from the stored message alone.
    """

    def __init__(self, message: str, url: str, *, is_permanent: bool) -> None:
        super().__init__(message, code="invalid_video", is_permanent=is_permanent, url=url)


class VideoDownload:
    """Keeps its partial files under `persistent_directory`, for a later run to resume, until `discard` is called."""

    def __init__(
        self, client: HttpClient, store: CrawlStateStore, persistent_directory: Path, file_name: str, url: str
    ) -> None:
        self._client = client
        self._store = store
        self._file_name = file_name
        self._url = url
        self._directory = persistent_directory / "downloads" / compute_digest(file_name)
        self._state = store.get_download(file_name)

    def fetch_video(self) -> tuple[Path, ResourceVersion]:
        """Return a complete file that is readable as media, and the server's version of the URL."""
        path = self._directory / "video"
        version, final_url = self._client.call_with_retries(self._url, lambda: self._download_file(path))
        if _is_playlist(path):
            return self._download_hls(final_url, path, version), version
        from mmid.media.recording import probe_duration

        try:
            probe_duration(str(path))
        except ItemError as error:
            raise self._reject(error, version) from None
        return path, version

    def discard(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
        self._store.delete_download(self._file_name)

    def _save_state(self) -> None:
        self._store.put_download(self._file_name, self._state)

    def _reject(self, error: ItemError, version: ResourceVersion) -> InvalidVideoError:
        """Discard an invalid file. If the server versions it, it is not downloaded again until it changes."""
        self.discard()
        is_permanent = bool(version.range_validator and version.size)
        if is_permanent:
            self._state = DownloadState(version=version, error_message=str(error))
            self._save_state()
        return InvalidVideoError(str(error), self._url, is_permanent=is_permanent)

    def _download_file(self, path: Path) -> tuple[ResourceVersion, str]:
        """Make one attempt, resuming if possible. Return the version and the URL after redirects."""
        stored_version = self._state.version or ResourceVersion()
        can_resume = path.exists() and stored_version.range_validator and self._state.url == self._url
        # The last byte is requested again, so that the range is satisfiable even if the file is complete.
        offset = max(0, path.stat().st_size - 1) if can_resume else 0
        range_headers = {"Range": f"bytes={offset}-", "If-Range": stored_version.range_validator} if offset else {}
        with self._client.open_url(self._url, _IDENTITY_ENCODING | range_headers) as response:
            version = _parse_version(response)
            if self._state.error_message and version == stored_version:
                raise InvalidVideoError(self._state.error_message, self._url, is_permanent=True)
            if response.status_code == httpx.codes.OK:
                offset = 0
            elif _get_range_start(response) != offset or (offset and version.is_different_from(stored_version)):
                path.unlink(missing_ok=True)
                raise RetryableHTTPError(f"cannot be resumed at byte {offset:,}")
            if (version.size or 0) > MAX_VIDEO_BYTES:
                raise VideoTooLargeError
            self._write_body(response, path, offset, version)
            if version.size is not None and path.stat().st_size != version.size:
                raise RetryableHTTPError(f"ended after {path.stat().st_size:,} of {version.size:,} bytes")
            return version, str(response.url)

    def _write_body(
        self, response: httpx.Response, path: Path, offset: int, version: ResourceVersion | None = None
    ) -> None:
        """Replace the file's content from byte `offset` on. A `version` is stored as that of a new file."""
        prefix, chunks = stream_body(response)
        if _MARKUP_PREFIX.match(prefix):
            raise ItemError("is a web page, not a video", code="page_instead_of_video", is_permanent=False)
        self._directory.mkdir(parents=True, exist_ok=True)
        report_progress = progress_callback.get()
        total_size = (version.size or 0) if version else 0
        with path.open("ab") as file:
            file.truncate(offset)
            if version and not offset:  # after truncating, so that old bytes are never attributed to the new version
                self._state.url = self._url
                self._state.version = version
                self._state.error_message = ""
                self._save_state()
            for chunk in chunks:
                offset += file.write(chunk)
                file.flush()
                if offset > MAX_VIDEO_BYTES:
                    raise VideoTooLargeError
                report_progress("downloading", offset, total_size)

    def _download_hls(self, playlist_url: str, playlist_path: Path, version: ResourceVersion) -> Path:
        from mmid.crawler.hls import read_hls_tracks

        playlist_page = Page(playlist_url, playlist_path.read_bytes())
        playlist_path.unlink()  # a playlist may still grow, so it is never resumed
        tracks = read_hls_tracks(playlist_page, self._client.fetch_page)
        if not all(track.has_ended for track in tracks):
            raise LiveStreamError
        track_paths = []
        for track_index, track in enumerate(tracks):
            track_key = compute_track_key(track.conditional_headers, version, track.segments)
            track_paths.append(self._download_track(track_index, track.segments, track_key))
        muxed_path = self._directory / "joined"
        try:
            _mux_tracks(track_paths, muxed_path, expected_duration=tracks[0].duration)
        except ItemError as error:
            raise self._reject(error, ResourceVersion()) from None  # a playlist's version does not cover its segments
        return muxed_path

    def _download_track(self, track_index: int, segments: list[HlsSegment], track_key: str) -> Path:
        """Concatenate the segments into one file, resuming after the last complete segment."""
        path = self._directory / f"track-{track_index}"
        progress = self._state.audio_track if track_index else self._state.main_track
        if not progress or progress.track_key != track_key or not path.exists() or path.stat().st_size < progress.size:
            progress = TrackProgress(track_key, segment_count=0, size=0)
        for segment in segments[progress.segment_count :]:
            self._append_segment(segment, path, progress.size)
            progress = TrackProgress(track_key, progress.segment_count + 1, path.stat().st_size)
            if track_index:
                self._state.audio_track = progress
            else:
                self._state.main_track = progress
            self._save_state()
        return path

    def _append_segment(self, segment: HlsSegment, path: Path, offset: int) -> None:
        range_headers = {"Range": f"bytes={segment.offset}-{segment.offset + segment.size - 1}"} if segment.size else {}

        def fetch_once() -> None:
            with self._client.open_url(segment.url, _IDENTITY_ENCODING | range_headers) as response:
                if range_headers and _get_range_start(response) != segment.offset:
                    raise ItemError("requires byte ranges, which its server does not support", code="range_unsupported")
                self._write_body(response, path, offset)

        self._client.call_with_retries(segment.url, fetch_once)


def fetch_version(client: HttpClient, url: str) -> ResourceVersion:
    """Send a HEAD request. The version is empty if it fails or returns an HTML page."""

    def fetch_once() -> ResourceVersion:
        with client.open_url(url, _IDENTITY_ENCODING, "HEAD") as response:
            is_html = "html" in response.headers.get("Content-Type", "")
            return ResourceVersion() if is_html else _parse_version(response)

    try:
        return client.call_with_retries(url, fetch_once)
    except ItemError:
        return ResourceVersion()


def _parse_version(response: httpx.Response) -> ResourceVersion:
    if content_range := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "")):
        size = None if content_range[2] == "*" else int(content_range[2])
    else:
        size = get_content_length(response)
    return ResourceVersion(response.headers.get("ETag", ""), response.headers.get("Last-Modified", ""), size)


def _get_range_start(response: httpx.Response) -> int | None:
    content_range = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    return int(content_range[1]) if content_range and response.status_code == httpx.codes.PARTIAL_CONTENT else None


def _is_playlist(path: Path) -> bool:
    with path.open("rb") as file:
        has_signature = file.read(16).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"#EXTM3U")
    return has_signature and path.stat().st_size <= MAX_PAGE_BYTES


def _mux_tracks(track_paths: list[Path], target_path: Path, *, expected_duration: float) -> None:
    from mmid.media.cutting import mux_streams
    from mmid.media.recording import probe_duration

    for path in track_paths:
        probe_duration(str(path))
    mux_streams([str(path) for path in track_paths], target_path)
    duration = probe_duration(str(target_path))
    # After a missing or truncated segment, every later timestamp would refer to the wrong speaker.
    if abs(duration - expected_duration) > HLS_TOLERANCE_SECONDS + HLS_TOLERANCE_FRACTION * expected_duration:
        message = f"has a duration of {duration:.0f} s, but its playlist states {expected_duration:.0f} s"
        raise ItemError(message, code="duration_mismatch")
