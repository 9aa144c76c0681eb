"""The videos of a crawl directory: which are up to date, and how the others are obtained."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from mmid.crawler.download import LiveStreamError, VideoDownload, fetch_version
from mmid.crawler.http_client import HttpClient
from mmid.crawler.http_response import NotFoundError
from mmid.crawler.schema import DownloadedVideo, LocalVideo, Video, VideoRecord
from mmid.crawler.state_store import CrawlStateStore
from mmid.crawler.video_overrides import VideoSource
from mmid.errors import ItemError
from mmid.manifest.hashing import compute_fingerprint, compute_sha256
from mmid.storage.output_directory import FileRecord, OutputDirectory, StagedFile

# Sites replace a video, if at all, soon after publishing it. An older download is not revalidated.
REVALIDATION_SECONDS = 14 * 24 * 3600


class VideoFile(NamedTuple):
    path: str  # absolute
    sha256: str


class VideoLibrary:
    """Videos are addressed by `Video.file_name`.

    Args:
        root: The crawl directory. In a dry run it differs from `output.root`.
        refetch: Whether to download again the videos that the user has deleted.
    """

    def __init__(self, output: OutputDirectory, root: Path, client: HttpClient, *, refetch: bool) -> None:
        self._output = output
        self._root = root
        self._client = client
        self._refetch = refetch
        self._store = CrawlStateStore(output.state)
        self._records = self._store.read_videos()
        self._validated_names: set[str] = set()  # in this run
        self._suspect_names: set[str] = set()

    def get_file(self, file_name: str) -> VideoFile | None:
        """Return a video that was obtained earlier, even if the user has since deleted it."""
        record = self._records.get(file_name)
        if isinstance(record, LocalVideo):
            return VideoFile(os.path.normpath(self._root / record.path), record.sha256)
        if record and self._output.files.get(file_name):
            return VideoFile(os.path.normpath(self._root / file_name), record.sha256)
        return None

    def require_revalidation(self, file_names: set[str]) -> None:
        """Revalidate these videos in this run regardless of their age."""
        self._suspect_names |= file_names

    def needs_update(self, file_name: str, source: VideoSource) -> bool:
        """Whether `source` must be downloaded or registered. This may send a HEAD request."""
        video_file = self.get_file(file_name)
        if video_file is None:
            return True
        record = self._records[file_name]
        if isinstance(source, Path):
            if isinstance(record, LocalVideo) and video_file.path == str(source):
                return record.fingerprint != compute_fingerprint(str(source))
            return True
        if not os.path.exists(video_file.path):
            return self._refetch
        if isinstance(record, LocalVideo) or not source.urls or file_name in self._validated_names:
            return False
        if self._output.files[file_name] != FileRecord(record.sha256, os.path.getsize(video_file.path)):
            return True
        self._validated_names.add(file_name)
        return self._has_changed_on_server(record, source)

    def acquire_video(self, file_name: str, source: VideoSource) -> bool:
        """Download or register a video. Return False if it is not published yet."""
        if isinstance(source, Path):
            self._register_local_file(file_name, source)
            return True
        for url in source.urls:
            try:
                self._download(file_name, url)
                return True
            except LiveStreamError:
                continue
            except NotFoundError as error:
                if error.url != url:  # the video exists, but one of its playlists or segments does not
                    raise
        return False

    def _has_changed_on_server(self, record: DownloadedVideo, video: Video) -> bool:
        has_moved = record.url not in video.urls
        is_settled = time.time() - record.download_time > REVALIDATION_SECONDS
        if is_settled and not has_moved and video.file_name not in self._suspect_names:
            return False
        version = fetch_version(self._client, video.preferred_url if has_moved else record.url)
        return version.is_different_from(record.version) or (has_moved and not version.size)

    def _register_local_file(self, file_name: str, path: Path) -> None:
        from mmid.media.recording import probe_duration

        try:
            probe_duration(str(path))
        except ItemError as error:
            error.url = str(path)
            raise
        record = LocalVideo(os.path.relpath(path, self._root), compute_sha256(path), compute_fingerprint(str(path)))
        self._save_record(file_name, record)

    def _download(self, file_name: str, url: str) -> None:
        download = VideoDownload(self._client, self._store, self._output.persistent_directory, file_name, url)
        path, version = download.fetch_video()
        with path.open("rb") as file:
            os.fsync(file.fileno())
        sha256 = compute_sha256(path)
        self._output.install_files({file_name: StagedFile(self._output.link_to_scratch(path), sha256)})
        self._save_record(file_name, DownloadedVideo(url, sha256, version, download_time=time.time()))
        download.discard()

    def _save_record(self, file_name: str, record: VideoRecord) -> None:
        self._store.put_video(file_name, record)
        self._records[file_name] = record
        self._validated_names.add(file_name)
