"""Helpers for tests that crawl a `MockSite`."""

import socket
import time
from pathlib import Path

from support.cli import run_mmid
from support.files import read_contents
from support.mock_site import CDEP_PREFIX, format_past_date, make_cdep_page, make_cdep_speaker
from support.tables import read_rows

DAY = "2026-05-05"
DAY_OPTIONS = f"--since {DAY} --until {DAY}"
CDEP_DAY_PATH = f"{CDEP_PREFIX}.data?dat=20260505"
CDEP_BLOCK = ("0,2000", make_cdep_speaker("Domnul A B", 1) + "Da.")


class VirtualClock:
    """Stands in for the `time` module, so that delays advance the clock and take no real time."""

    def __init__(self):
        self._slept_seconds = 0.0
        self.time = time.time

    def sleep(self, seconds):
        self._slept_seconds += seconds

    def monotonic(self):
        return self._slept_seconds


def mask_external_hosts(monkeypatch):
    """Fail every name lookup except loopback's, without a DNS query, so that no request can leave the machine."""
    getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, f"{host} is not a mock site")
        return getaddrinfo(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)


def run_crawl(site, *options, source="riksdag", **run_options):
    """Crawl `site` into raw/. A later -o in `options` overrides the directory."""
    return run_mmid(site.format_crawl_command(source), *options, **run_options)


def add_two_debates(site, videos):
    """Add debate A from 30 days ago and debate B from 2 days ago."""
    site.add_debate("A", format_past_date(30), video=videos[0])
    site.add_debate("B", format_past_date(2), video=videos[1])
    return site


def list_cdep_sittings(site, sitting_ids, procedures=("sumar",)):
    """Replace the page of `DAY` with a list of several sittings."""
    links = [
        f'<a href="steno2015.{procedure}?ids={sitting_id}">x</a>'
        for sitting_id in sitting_ids
        for procedure in procedures
    ]
    site.put(CDEP_DAY_PATH, make_cdep_page("".join(links)))


def read_videos(rows):
    return [Path(row["path"]).read_bytes() for row in rows]


def assert_rerun_matches_fresh_crawl(site):
    """For a site with two debates: a rerun leaves raw/ identical to an uninterrupted crawl."""
    run_crawl(site)
    run_crawl(site, "-o fresh")
    assert read_contents("raw") == read_contents("fresh")
    assert len(read_rows("raw/index.csv")) == 2
    assert not list(Path("raw/.mmid/kept").glob("downloads/*"))
