"""Retries, rate limits, robots.txt and TLS verification."""

import gzip
import ssl
from itertools import pairwise

import pytest
import trustme

from support.crawling import assert_rerun_matches_fresh_crawl, run_crawl
from support.mock_site import CAPTCHA_PAGE, MockSite, format_past_date
from support.tables import get_column, read_rows

VIDEO_PATH = "/B.mp4"
PAGE_PATH = "/dokumentstatus/B.json"

# The path, the faults of its next requests, and the expected exit code.
FAULT_CASES = {
    "one video disconnect": (VIDEO_PATH, ["disconnect"], 0),
    "repeated video disconnects": (VIDEO_PATH, ["disconnect"] * 4, 3),
    "one page disconnect": (PAGE_PATH, ["disconnect"], 0),
    "one 503": (PAGE_PATH, [(503,)], 0),
    "repeated 500": (VIDEO_PATH, [(500,)] * 4, 3),
    "429 for an hour": (VIDEO_PATH, [(429, b"", {"Retry-After": "3600"})], 75),
    "repeated 429": (PAGE_PATH, [(429,)] * 4, 75),
    "captcha as page": (PAGE_PATH, [(200, CAPTCHA_PAGE, {"ETag": '"c"'})], 75),
    "captcha as video": (VIDEO_PATH, [(200, CAPTCHA_PAGE)], 75),
    "HTML as video": (VIDEO_PATH, [(200, b"<!DOCTYPE html><p>Sorry")], 3),
    "garbage as video": (VIDEO_PATH, [(200, b"not a video" * 999)], 3),
}


@pytest.mark.parametrize("case", FAULT_CASES)
def test_rerun_recovers_from_fault(debate_site, case):
    path, faults, exit_code = FAULT_CASES[case]
    debate_site.faults[path] += faults
    result = run_crawl(debate_site, exit_code=exit_code)
    assert get_column(read_rows("raw/index.csv"), "speech") == (["A-1"] if exit_code else ["A-1", "B-1"])
    assert not exit_code or path in result.stderr or "captcha" in result.stderr
    if "disconnect" in faults and path == VIDEO_PATH:
        run_crawl(debate_site)
        assert debate_site.count_bytes_sent(path) <= len(debate_site.files[path]) + 5
    assert_rerun_matches_fresh_crawl(debate_site)


def test_backoff_doubles_between_attempts(debate_site):
    debate_site.faults[PAGE_PATH] = [(503,)] * 3
    run_crawl(debate_site, "--no-video")
    times = [request.received_at for request in debate_site.requests if request.path.startswith(PAGE_PATH)]
    assert [later - earlier for earlier, later in pairwise(times)] == [0.5, 1, 2]


def test_robots_rules_crawl_delay_and_retry_after_are_obeyed(debate_site):
    rules = "User-agent: *\nDisallow: /\n\nUser-agent: mmid\nDisallow: /A.*\nCrawl-delay: 0.2\n"
    debate_site.put("/robots.txt", rules)
    debate_site.faults[VIDEO_PATH] = [(429, b"", {"Retry-After": "2"})]
    assert "forbidden by" in run_crawl(debate_site, exit_code=3).stderr
    assert not debate_site.count_bytes_sent("A.mp4")
    intervals = [later.received_at - earlier.received_at for earlier, later in pairwise(debate_site.requests)]
    assert intervals == pytest.approx([0.2] * (len(intervals) - 1) + [2])


def test_unreachable_robots_file_blocks_all_requests(debate_site):
    debate_site.files["/robots.txt"] = (503,)
    assert "robots.txt" in run_crawl(debate_site, exit_code=1).stderr
    assert {request.path for request in debate_site.requests} == {"/robots.txt"}


def test_page_size_limit_applies_after_decompression(debate_site):
    debate_site.files[PAGE_PATH] = (200, gzip.compress(bytes(70 << 20), 1), {"Content-Encoding": "gzip"})
    assert "limit of 64 MB" in run_crawl(debate_site, exit_code=3).stderr


def test_certificate_is_verified_even_with_old_tls(sample_videos):
    authority = trustme.CA()
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls_context)
    authority.cert_pem.write_to_path("ca.pem")
    with MockSite(tls_context) as site:
        site.add_debate("A", format_past_date(2), video=sample_videos[0])
        assert "CERTIFICATE_VERIFY_FAILED" in run_crawl(site, "--old-tls", exit_code=1).stderr
        assert run_crawl(site, SSL_CERT_FILE="ca.pem").rows
