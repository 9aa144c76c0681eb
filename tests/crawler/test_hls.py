import pytest

from mmid.crawler import hls
from mmid.crawler.page_cache import Page
from mmid.crawler.schema import HlsSegment
from mmid.errors import ItemError

BASE_URL = "http://site.invalid/hls"
MEDIA_PLAYLIST = "#EXTINF:2,\n0.ts\n#EXTINF:1.5,\n1.ts\n"


def make_playlist_page(url, lines):
    return Page(url, f"#EXTM3U\n{lines}".encode())


def read_tracks(lines):
    """Every media playlist that the root playlist refers to is `MEDIA_PLAYLIST`."""
    root_page = make_playlist_page(f"{BASE_URL}/root.m3u8", lines)
    return hls.read_hls_tracks(root_page, lambda url: make_playlist_page(url, MEDIA_PLAYLIST))


@pytest.mark.parametrize(
    ("tag", "has_ended"), [("", False), ("#EXT-X-ENDLIST\n", True), ("#EXT-X-PLAYLIST-TYPE:VOD\n", True)]
)
def test_media_playlist_gives_absolute_segments_and_duration(tag, has_ended):
    (track,) = read_tracks(MEDIA_PLAYLIST + tag)
    assert track.segments == [HlsSegment(f"{BASE_URL}/0.ts"), HlsSegment(f"{BASE_URL}/1.ts")]
    assert (track.duration, track.has_ended) == (3.5, has_ended)


def test_byte_range_without_offset_follows_previous_segment():
    (track,) = read_tracks(
        '#EXT-X-MAP:URI="all.mp4",BYTERANGE="10@0"\n'
        "#EXTINF:2,\n#EXT-X-BYTERANGE:100@20\nall.mp4\n"
        "#EXTINF:2,\n#EXT-X-BYTERANGE:50\nall.mp4\n"
    )
    assert [(segment.offset, segment.size) for segment in track.segments] == [(0, 10), (20, 100), (120, 50)]


def test_best_video_variant_is_selected_with_default_audio():
    tracks = read_tracks(
        '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="x",URI="dubbed/a.m3u8"\n'
        '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="y",DEFAULT=YES,URI="original/a.m3u8"\n'
        '#EXT-X-STREAM-INF:BANDWIDTH=100,RESOLUTION=320x180,AUDIO="a"\nlow/v.m3u8\n'
        '#EXT-X-STREAM-INF:BANDWIDTH=200,RESOLUTION=640x360,AUDIO="a"\nhigh/v.m3u8\n'
        "#EXT-X-STREAM-INF:BANDWIDTH=900\naudio-only/v.m3u8\n"
    )
    assert [track.segments[0].url for track in tracks] == [f"{BASE_URL}/high/0.ts", f"{BASE_URL}/original/0.ts"]


@pytest.mark.parametrize(
    ("lines", "expected_code"),
    [
        ("", "malformed_playlist"),
        ("#EXTINF:2,\n#EXT-X-BYTERANGE:x\n0.ts\n", "malformed_playlist"),
        ('#EXT-X-KEY:METHOD=AES-128,URI="key"\n' + MEDIA_PLAYLIST, "encrypted_playlist"),
        (MEDIA_PLAYLIST * 2, "too_many_segments"),
    ],
)
def test_unusable_playlist_raises_item_error(monkeypatch, lines, expected_code):
    monkeypatch.setattr(hls, "MAX_SEGMENTS", 3)
    with pytest.raises(ItemError) as error_info:
        read_tracks(lines)
    assert (error_info.value.code, error_info.value.url) == (expected_code, f"{BASE_URL}/root.m3u8")
