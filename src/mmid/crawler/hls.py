"""Parsing of HLS playlists into segment lists. The crawler fetches each segment, so no decoder ever opens a URL."""

from collections.abc import Callable
from dataclasses import dataclass

import m3u8

from mmid.crawler.page_cache import Page
from mmid.crawler.schema import HlsSegment
from mmid.errors import ItemError

MAX_SEGMENTS = 100_000


@dataclass(frozen=True)
class HlsTrack:
    """The content of one media playlist."""

    segments: list[HlsSegment]  # the initialization segment first, if there is one
    duration: float  # seconds
    has_ended: bool  # false for a live stream
    conditional_headers: dict[str, str]  # of the playlist; they identify its version


def read_hls_tracks(root_page: Page, fetch_page: Callable[[str], Page]) -> list[HlsTrack]:
    """Return the variant with the highest bandwidth, followed by its audio rendition if that is separate."""
    try:
        playlist = _parse_playlist(root_page)
        if not playlist.is_variant:
            return [_parse_track(root_page)]
        variant = max(playlist.playlists, key=_rank_variant)
        audio_renditions = [media for media in variant.media if media.type == "AUDIO" and media.uri]
        audio_renditions.sort(key=lambda media: media.default != "YES")
        urls = [root_page.resolve_link(entry.uri) for entry in (variant, *audio_renditions[:1])]
        return [_parse_track(fetch_page(url)) for url in urls]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"is a malformed playlist: {error}"
        raise ItemError(message, code="malformed_playlist", is_permanent=False, url=root_page.url) from None


def _rank_variant(variant: m3u8.Playlist) -> tuple[bool, int]:
    """A variant without a resolution may be audio only, so it ranks below the others."""
    return bool(variant.stream_info.resolution), variant.stream_info.bandwidth or 0


def _parse_playlist(page: Page) -> m3u8.M3U8:
    if page.body.count(b"#EXTINF") > MAX_SEGMENTS:
        raise ItemError(f"exceeds the limit of {MAX_SEGMENTS:,} segments", code="too_many_segments", url=page.url)
    return m3u8.loads(page.body.decode("utf-8-sig"))


def _parse_track(page: Page) -> HlsTrack:
    playlist = _parse_playlist(page)
    if not playlist.segments:
        raise ValueError(f"{page.url} lists no segments")
    if any(key and key.method != "NONE" for key in playlist.keys):
        message = "is encrypted; obtain the video by other means and pass --video-dir"
        raise ItemError(message, code="encrypted_playlist", url=page.url)
    init_section = playlist.segments[0].init_section
    entries = [init_section, *playlist.segments] if init_section else playlist.segments
    segments: list[HlsSegment] = []
    for entry in entries:
        size, _, offset = (entry.byterange or "0@0").partition("@")
        previous_end = segments[-1].offset + segments[-1].size if segments else 0
        segments.append(HlsSegment(page.resolve_link(entry.uri), int(offset or previous_end), int(size)))
    return HlsTrack(
        segments,
        duration=sum(entry.duration for entry in playlist.segments),
        has_ended=playlist.is_endlist or playlist.playlist_type == "vod",
        conditional_headers=page.conditional_headers,
    )
