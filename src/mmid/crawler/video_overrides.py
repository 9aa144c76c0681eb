"""Video locations that the user supplies with --video-url and --video-dir."""

import re
from collections import defaultdict
from datetime import date
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from mmid.crawler.schema import Video
from mmid.errors import ItemError, MmidError, UsageError
from mmid.manifest.file_types import RECORDING_SUFFIXES
from mmid.manifest.inputs import StrPath, walk_files

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)-?([01]\d)-?([0-3]\d)(?!\d)")

VideoSource = Path | Video  # a local file, or a video with the URLs to try


class VideoOverrides:
    """Redirects videos to the user's files or URLs.

    Attributes:
        example_url: `url_template` filled with placeholder values, or "" if there is no template.
    """

    def __init__(self, url_template: str | None, directory: StrPath | None) -> None:
        self._url_template = url_template or ""
        try:
            self.example_url = self._format_url("0", date.today())
        except (LookupError, ValueError, AttributeError, TypeError):
            raise UsageError("--video-url accepts only the fields {id}, {year}, {date} and {date:%Y%m%d}") from None
        self._paths_by_token = {} if directory is None else _index_video_files(directory)

    def locate_video(self, video: Video, day: date, *, is_only_sitting: bool) -> VideoSource:
        """Prefer a local file, then the URL template, then the source's own URLs.

        Args:
            is_only_sitting: Whether `day` is known to have no other sitting. Only then does a date identify a video.
        """
        paths = self._paths_by_token.get(video.id.casefold(), set())
        if not paths and is_only_sitting:
            paths = self._paths_by_token.get(str(day), set())
        if len(paths) > 1:
            message = f"matches {' and '.join(sorted(path.name for path in paths))} in --video-dir; keep one"
            raise ItemError(message, code="ambiguous_video_file", is_permanent=False, url=video.file_name)
        if paths:
            return min(paths)
        if not self._url_template:
            return video
        url = self._format_url(video.id, day)
        if not is_only_sitting and "{id" not in self._url_template:
            message = "may be the video of another sitting on that day; put {id} in --video-url"
            raise ItemError(message, code="ambiguous_video_url", is_permanent=False, url=url)
        return replace(video, urls=(url,))

    def _format_url(self, video_id: str, day: date) -> str:
        return self._url_template.format(id=quote(video_id, safe=""), year=day.year, date=day)


def get_source_location(source: VideoSource) -> str:
    """Return the path or the preferred URL, or "" for a video that is not published yet."""
    return str(source) if isinstance(source, Path) else source.preferred_url


def _index_video_files(directory: StrPath) -> dict[str, set[Path]]:
    """Index each recording by its stem, the words in it, and its dates unless it also contains a numeric ID."""
    root = Path(directory).resolve()
    if not root.is_dir():
        raise MmidError(f"--video-dir {directory}: no such directory")
    paths_by_token: defaultdict[str, set[Path]] = defaultdict(set)
    for path in walk_files(root, {root}):
        if path.suffix.lower() in RECORDING_SUFFIXES:
            stem = path.stem.casefold()
            words = re.findall(r"[^\W_]+", _DATE.sub(" ", stem))
            has_numeric_id = any(map(str.isdecimal, words))
            dates = [] if has_numeric_id else ["-".join(date_parts) for date_parts in _DATE.findall(stem)]
            for token in (stem, *words, *dates):
                paths_by_token[token].add(path)
    return paths_by_token
