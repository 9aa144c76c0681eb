"""The crawler's HTTP client: rate limiting, robots.txt, retries, checked redirects and conditional requests."""

import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.metadata import version
from typing import TypeVar

import httpx
from protego import Protego

from mmid.crawler.http_response import MAX_PAGE_BYTES, HTTPStatusError, RetryableHTTPError, check_status, read_body
from mmid.crawler.page_cache import Page, PageCache
from mmid.crawler.url_policy import UrlPolicy, parse_http_url
from mmid.errors import ItemError, TryLater

AGENT_NAME = "mmid"
TIMEOUT_SECONDS = 30
MAX_ATTEMPTS = 4
BACKOFF_SECONDS = 0.5  # before the second attempt; doubles for each later one
MAX_WAIT_SECONDS = 120  # a longer Retry-After ends the run
MAX_REDIRECTS = 10
MAX_ROBOTS_BYTES = 1 << 20

# Each conditional request header, and the response header that supplies its value.
_VALIDATOR_HEADERS = {"If-None-Match": "ETag", "If-Modified-Since": "Last-Modified"}

ReturnValue = TypeVar("ReturnValue")


class HttpClient:
    """All of a crawl's requests go through one instance.

    Args:
        delay_seconds: The minimum interval between requests to one host.
        contact: Appended to the User-Agent.
        allow_legacy_tls: Whether to allow SHA-1 ciphers. Certificates are verified in either case.
    """

    def __init__(
        self, policy: UrlPolicy, cache: PageCache, *, delay_seconds: float, contact: str, allow_legacy_tls: bool
    ) -> None:
        self.cache = cache
        self._policy = policy
        self._delay_seconds = delay_seconds
        self._robots_rules: dict[str, Protego] = {}  # by the URL of robots.txt
        self._last_request_times: dict[str, float] = {}  # by host
        tls_context = httpx.create_ssl_context()
        if allow_legacy_tls:
            tls_context.set_ciphers("DEFAULT@SECLEVEL=1")
        contact_suffix = f"; {contact}" if contact else ""
        user_agent = f"{AGENT_NAME}/{version('mmid')} (research crawler for parliament videos{contact_suffix})"
        self._session = httpx.Client(headers={"User-Agent": user_agent}, timeout=TIMEOUT_SECONDS, verify=tls_context)

    def close(self) -> None:
        self._session.close()

    def fetch_page(self, url: str) -> Page:
        """Fetch with retries, conditionally if the page is cached."""
        cached_page = self.cache.get_page(url)

        def fetch_once() -> Page:
            with self.open_url(url, cached_page.conditional_headers if cached_page else {}) as response:
                if cached_page and response.status_code == httpx.codes.NOT_MODIFIED:
                    return cached_page
                page = Page(str(response.url), read_body(response, MAX_PAGE_BYTES), _get_conditional_headers(response))
            self.cache.put_page(url, page)
            return page

        return self.call_with_retries(url, fetch_once)

    def call_with_retries(self, url: str, operation: Callable[[], ReturnValue]) -> ReturnValue:
        """Retry `operation` with exponential backoff while it raises `RetryableHTTPError`.

        Raises:
            ItemError: With its `url` set.
            TryLater: If the server's rate limit outlasts the retries.
        """
        attempt_count = 0
        while True:
            attempt_count += 1
            try:
                return operation()
            except RetryableHTTPError as error:
                is_last_attempt = attempt_count == MAX_ATTEMPTS
                if error.retry_after_seconds > MAX_WAIT_SECONDS or (error.is_rate_limit and is_last_attempt):
                    duration = f" for {error.retry_after_seconds:,.0f} s" if error.retry_after_seconds else ""
                    raise TryLater(f"{url}: rate limited{duration}; retry later with a longer --delay") from None
                if is_last_attempt:
                    message = f"{error}, after {MAX_ATTEMPTS} attempts"
                    raise ItemError(message, code=error.code, is_permanent=False, url=url) from None
                time.sleep(max(error.retry_after_seconds, BACKOFF_SECONDS * 2 ** (attempt_count - 1)))
            except ItemError as error:
                error.url = error.url or url
                raise

    @contextmanager
    def open_url(
        self, url: str, headers: Mapping[str, str], method: str = "GET", *, check_robots: bool = True
    ) -> Iterator[httpx.Response]:
        """Make one attempt, checking each redirect like the first URL. Read with `stream_body` or `read_body`."""
        try:
            for _ in range(MAX_REDIRECTS + 1):
                parsed_url = parse_http_url(url)
                self._policy.check_url(parsed_url)
                crawl_delay_seconds = self._check_robots(parsed_url) if check_robots else 0
                self._throttle(parsed_url.host, crawl_delay_seconds)
                extensions = {"trace": self._policy.create_connection_check(parsed_url)}
                request = self._session.build_request(method, parsed_url, headers=headers, extensions=extensions)
                with closing(self._session.send(request, stream=True)) as response:
                    if response.next_request is None:
                        check_status(response)
                        yield response
                        return
                    url = str(response.next_request.url)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            message = f"cannot be fetched: {str(error) or type(error).__name__}"
            if error.__cause__ and isinstance(error.__cause__.__context__, ssl.SSLCertVerificationError):
                raise ItemError(message, code="invalid_certificate", is_permanent=False) from None
            raise RetryableHTTPError(message) from None
        raise ItemError(f"redirects more than {MAX_REDIRECTS} times", code="too_many_redirects", is_permanent=False)

    def _check_robots(self, url: httpx.URL) -> float:
        """Raise if robots.txt disallows `url`. Return its Crawl-delay in seconds."""
        robots_url = str(url.join("/robots.txt"))
        if robots_url not in self._robots_rules:
            self._robots_rules[robots_url] = Protego.parse(self._fetch_robots_text(robots_url))
        rules = self._robots_rules[robots_url]
        if not rules.can_fetch(str(url), AGENT_NAME):
            raise ItemError(f"is forbidden by {robots_url}", code="robots_disallowed")
        crawl_delay_seconds = rules.crawl_delay(AGENT_NAME) or 0
        if crawl_delay_seconds > max(MAX_WAIT_SECONDS, self._delay_seconds):
            message = f"requires --delay {crawl_delay_seconds:g}, the Crawl-delay in {robots_url}"
            raise ItemError(message, code="crawl_delay_too_long", is_permanent=False)
        return crawl_delay_seconds

    def _fetch_robots_text(self, robots_url: str) -> str:
        """As in RFC 9309, an unavailable file (4xx) allows everything, and an unreachable one (5xx) nothing."""
        try:
            with self.open_url(robots_url, {}, check_robots=False) as response:
                return read_body(response, MAX_ROBOTS_BYTES).decode("utf-8-sig", "replace")
        except RetryableHTTPError as error:
            message = f"requires {robots_url}, which {error}"
            raise RetryableHTTPError(message, error.retry_after_seconds, is_rate_limit=error.is_rate_limit) from None
        except HTTPStatusError:
            return ""

    def _throttle(self, host: str, crawl_delay_seconds: float) -> None:
        if host in self._last_request_times:
            next_request_time = self._last_request_times[host] + max(crawl_delay_seconds, self._delay_seconds)
            time.sleep(max(0, next_request_time - time.monotonic()))
        self._last_request_times[host] = time.monotonic()


def _get_conditional_headers(response: httpx.Response) -> dict[str, str]:
    headers = {name: response.headers.get(validator, "") for name, validator in _VALIDATOR_HEADERS.items()}
    return {name: value for name, value in headers.items() if value and value.isascii()}
