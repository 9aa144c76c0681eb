import pytest

from support.crawling import VirtualClock, add_two_debates, mask_external_hosts


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    mask_external_hosts(monkeypatch)


@pytest.fixture(autouse=True)
def _virtual_clock(monkeypatch):
    """The client's delays and backoff take no real time, but show in the mock site's request timestamps."""
    clock = VirtualClock()
    monkeypatch.setattr("mmid.crawler.http_client.time", clock)
    monkeypatch.setattr("support.mock_site.time", clock)


@pytest.fixture
def debate_site(mock_site, sample_videos):
    return add_two_debates(mock_site, sample_videos)
