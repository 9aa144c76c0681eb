"""Stored formats. Every literal was written by commit 086e81b and must stay readable."""

import gzip
import json
import math
from datetime import date
from pathlib import Path

import msgspec
import pytest

from mmid.crawler import schema
from mmid.crawler.extractors.base import create_video
from mmid.crawler.page_cache import Page, PageCache
from mmid.crawler.schema import (
    CrawlRequest,
    CrawlState,
    DateWindow,
    DownloadedVideo,
    DownloadState,
    HlsSegment,
    LocalVideo,
    Person,
    ResourceVersion,
    Sitting,
    SittingRecord,
    TrackProgress,
    Turn,
    Video,
)

DAY = date(2026, 5, 5)
URL = "http://site.invalid/a"
VIDEO = Video("A", "videos/a.mp4", (URL,))
VERSION = ResourceVersion("e", "m", 7)
STORED_VERSION = {"etag": "e", "modified": "m", "size": 7}
TURN = Turn("A-1", Person("007", "N", URL, ("g",)), VIDEO, 1.5, None, is_chair=True, text="Ja.")
STORED_TURN = {
    "speech": "A-1",
    "person": {"id": "007", "name": "N", "profile": URL, "also": ["g"]},
    "video": {"id": "A", "name": "videos/a.mp4", "urls": [URL]},
    "start": 1.5,
    "end": None,
    "chair": True,
    "text": "Ja.",
}
STORED_SITTING = {"id": "A", "day": "2026-05-05", "chamber": "se", "turns": [STORED_TURN], "left_out": {"no times": 2}}
STORED_STATE = {
    "lead": {"key": "A", "url": URL, "day": "2026-05-05", "stamp": "r1"},
    "window": {"since": "1900-01-01", "until": "2200-12-31"},
    "days": ["2026-05-05"],
    "waiting": "video",
    "failed": True,
    "wants_videos": False,
    "first": 1.5,
    "last": 2.5,
}


@pytest.mark.parametrize(
    ("record", "stored"),
    [
        (
            SittingRecord(Sitting("A", DAY, "se", [TURN], {schema.SKIP_NO_TIMES: 2}), is_video_optional=False),
            {"sitting": STORED_SITTING, "without_video": False},
        ),
        (
            CrawlState(CrawlRequest("A", URL, DAY, "r1"), DateWindow(), [DAY], "video", True, False, 1.5, 2.5),
            STORED_STATE,
        ),
        (
            DownloadedVideo(URL, "ab", VERSION, 1.5),
            {"url": URL, "sha256": "ab", "version": STORED_VERSION, "fetched": 1.5},
        ),
        (LocalVideo("../a.mp4", "ab", "cd"), {"file": "../a.mp4", "sha256": "ab", "fingerprint": "cd"}),
        (DownloadState(version=VERSION, error_message="bad"), {"version": STORED_VERSION, "fault": "bad"}),
        (
            DownloadState(URL, VERSION, "", TrackProgress("k0", 2, 90), TrackProgress("k1", 1, 40)),
            {"url": URL, "version": STORED_VERSION, "fault": "", "track-0": ["k0", 2, 90], "track-1": ["k1", 1, 40]},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_record_keeps_stored_json(record, stored):
    assert json.dumps(msgspec.to_builtins(record)) == json.dumps(stored)
    assert msgspec.convert(stored, type(record)) == record


def test_skip_reasons_keep_stored_keys():
    assert {value for name, value in vars(schema).items() if name.startswith("SKIP_")} >= {
        "no official ID",
        "no times",
        "no named speaker",
        "several speakers",
        "words from the floor",
        "times from before 2012, which are known to be wrong",
        "a doubtful match of text and video",
    }


def test_track_key_is_stable():
    segments = [HlsSegment("http://site.invalid/0.ts"), HlsSegment("http://site.invalid/1.ts", 5, 9)]
    track_key = schema.compute_track_key({"If-None-Match": '"a"'}, ResourceVersion('"b"', "", 7), segments)
    assert track_key == "9c3cef6da75102209e5ea11efd3a81ee"


@pytest.mark.parametrize(
    ("url", "expected_name"),
    [
        ("http://site.invalid/a/Debate 1.WEBM?x=1", "videos/2026-05-05-Debate 1~47f241b2.webm"),
        ("http://site.invalid/a/all.m3u8", "videos/2026-05-05-all~e3b3b659.mp4"),
        ("", "videos/2026-05-05-A~61d81942.mp4"),
    ],
)
def test_video_file_name_is_stable(url, expected_name):
    assert create_video("A", DAY, [url]).file_name == expected_name


def test_page_cache_keeps_file_names_and_content():
    page = Page("http://site.invalid/b", b"body", {"If-None-Match": '"a"'})
    cache = PageCache(Path("persistent"), scratch_directory=Path())
    cache.put_page(URL, page)
    cache.put_person_ids("cdep-2024-2-1", ["cdep-2020-2-9"])
    header = rb'{"url": "http://site.invalid/b", "conditions": {"If-None-Match": "\"a\""}}'
    assert {path.name: gzip.decompress(path.read_bytes()) for path in Path("persistent/pages").iterdir()} == {
        "7dc50248f6acd8203da1256380af2d67": header + b"\nbody",
        "f8a14abd61e7d2e88abbc24ba75531c9": b'["cdep-2020-2-9"]\n',
    }
    assert (cache.get_page(URL), cache.get_person_ids("cdep-2024-2-1")) == (page, ["cdep-2020-2-9"])
    Path("persistent/pages/7dc50248f6acd8203da1256380af2d67").write_bytes(b"corrupt")
    assert cache.get_page(URL) is None


@pytest.mark.parametrize(("start", "end"), [(math.nan, 2), (0, math.nan), (-1, 2), (2, 2), (0, math.inf)])
def test_turn_with_invalid_times_is_skipped(start, end):
    sitting = Sitting("A", DAY, "se")
    sitting.add_turn(msgspec.structs.replace(TURN, start=start, end=end))
    assert (sitting.turns, sitting.skipped_counts) == ([], {schema.SKIP_NO_TIMES: 1})


def test_version_comparison_ignores_missing_properties():
    assert not VERSION.is_different_from(ResourceVersion())
    assert not VERSION.is_different_from(ResourceVersion("e", "later", 7))
    assert VERSION.is_different_from(ResourceVersion(size=8))
    assert ResourceVersion('W/"weak"', "m").range_validator == "m"
