from pathlib import Path
from unittest import mock

import pytest

from mmid.crawler.url_policy import UrlPolicy, classify_ip_address, parse_http_url
from mmid.errors import ItemError
from support.crawling import run_crawl
from support.mock_site import MockSite, format_past_date


@pytest.mark.parametrize(
    ("address", "expected_scope"),
    [
        ("127.0.0.1", "loopback"),
        ("::1", "loopback"),
        ("::ffff:127.0.0.1", "loopback"),
        ("64:ff9b::7f00:1", "loopback"),
        ("fe80::1", "link-local"),
        ("10.0.0.1", "private"),
        ("224.0.1.1", "private"),
        ("1.2.3.4", "public"),
    ],
)
def test_ip_address_scope(address, expected_scope):
    assert classify_ip_address(address) == expected_scope


@pytest.mark.parametrize(
    "text",
    [Path("/video.mp4").as_uri(), "ftp://a.invalid/", "http://user@a.invalid/", "http://a.invalid:99999/", "http:///a"],
)
def test_unsupported_url_is_rejected(text):
    with pytest.raises(ItemError, match="only http and https"):
        parse_http_url(text)


def test_fragment_is_removed():
    assert parse_http_url("https://a.invalid/video.mp4?id=1#t=3") == "https://a.invalid/video.mp4?id=1"


def test_loopback_is_allowed_only_after_user_passes_loopback_url(mock_site):
    url = parse_http_url(mock_site.url)
    UrlPolicy([url]).check_url(url)
    with pytest.raises(ItemError, match="is a loopback address"):
        UrlPolicy([]).check_url(url)


def test_connection_check_closes_forbidden_peer_but_allows_proxy():
    stream = mock.Mock(**{"get_extra_info.return_value": ("127.0.0.1", 80)})
    check_connection = UrlPolicy([]).create_connection_check(parse_http_url("http://a.invalid/"))
    check_connection("connection.connect_tcp.started", {"host": "proxy.invalid"})
    check_connection("connection.connect_tcp.complete", {"return_value": stream})
    stream.close.assert_not_called()
    check_connection("connection.connect_tcp.started", {"host": "a.invalid"})
    with pytest.raises(ItemError, match="is a loopback address"):
        check_connection("connection.connect_tcp.complete", {"return_value": stream})
    stream.close.assert_called_once()


@pytest.mark.parametrize("link_type", ["page", "redirect", "playlist"])
def test_public_site_cannot_link_to_loopback(mock_site, sample_videos, link_type):
    """The mock site also acts as the proxy, so that it can have a host name that is not loopback."""
    with MockSite() as internal_site:
        internal_site.files["/secret.mp4"] = sample_videos[0]
        secret_url = f"{internal_site.url}/secret.mp4"
        mock_site.add_debate("A", format_past_date(2), url=secret_url if link_type == "page" else None)
        playlist = f"#EXTM3U\n#EXTINF:6,\n{secret_url}\n#EXT-X-ENDLIST\n".encode()
        mock_site.files["/A.mp4"] = playlist if link_type == "playlist" else (302, b"", {"Location": secret_url})
        result = run_crawl(mock_site, "--base-url http://parliament.invalid", exit_code=3, http_proxy=mock_site.url)
        assert "is a loopback address" in result.stderr
        assert not internal_site.requests
