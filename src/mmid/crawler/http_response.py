"""Validation of HTTP responses: status codes, captcha pages, and limits on size and time."""

import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from itertools import chain

import httpx

from mmid.errors import ItemError, TryLater

MAX_PAGE_BYTES = 64 << 20
MAX_PAGE_SECONDS = 300
SNIFF_BYTES = 8192  # read ahead to recognize the type of content

_CONDITIONAL_HEADERS = {"range", "if-none-match", "if-modified-since"}


class HTTPStatusError(ItemError):
    """An error status that an immediate retry would not change."""

    def __init__(self, message: str, *, code: str = "http_status") -> None:
        super().__init__(message, code=code, is_permanent=False)


class NotFoundError(HTTPStatusError):
    """The resource does not exist: HTTP 404 or 410, or a missing local file."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="not_found")


class RetryableHTTPError(ItemError):
    """A failure that is worth retrying within this run.

    Args:
        retry_after_seconds: The server's Retry-After, or 0.
        is_rate_limit: Whether the server asked for a lower request rate.
    """

    def __init__(self, message: str, retry_after_seconds: float = 0, *, is_rate_limit: bool = False) -> None:
        super().__init__(message, code="request_failed", is_permanent=False)
        self.retry_after_seconds = retry_after_seconds
        self.is_rate_limit = is_rate_limit


class PageTooLargeError(ItemError):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"exceeds the page size limit of {max_bytes >> 20} MB", code="page_too_large")


def check_status(response: httpx.Response) -> None:
    """Raise the error class that matches an unsuccessful status."""
    status = response.status_code
    is_conditional = bool(_CONDITIONAL_HEADERS & response.request.headers.keys())
    if response.is_success or (
        is_conditional and status in (httpx.codes.NOT_MODIFIED, httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE)
    ):
        return
    stream_body(response)  # an error page may be a captcha
    message = f"returned HTTP {status} {response.reason_phrase}".strip()
    if status in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
        raise NotFoundError(message)
    is_server_failure = response.is_server_error and status != httpx.codes.NOT_IMPLEMENTED
    if is_server_failure or status in (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.REQUEST_TIMEOUT):
        retry_after_seconds = parse_retry_after(response.headers.get("Retry-After", ""))
        is_rate_limit = status == httpx.codes.TOO_MANY_REQUESTS or retry_after_seconds > 0
        raise RetryableHTTPError(message, retry_after_seconds, is_rate_limit=is_rate_limit)
    raise HTTPStatusError(message)


def parse_retry_after(header: str) -> float:
    """Return the seconds to wait, from a count of seconds or an HTTP date. An invalid value gives 0."""
    if header.strip().isdecimal():
        return float(header)
    date_fields = parsedate_tz(header)
    return max(0, mktime_tz(date_fields) - time.time()) if date_fields and date_fields[0] < 10_000 else 0


def get_content_length(response: httpx.Response) -> int | None:
    """Return the size of the decoded body in bytes, if the headers state it."""
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() and "Content-Encoding" not in response.headers else None


def stream_body(response: httpx.Response) -> tuple[bytes, Iterator[bytes]]:
    """Return a prefix of the body, and the chunks of the entire body. A captcha page raises `TryLater`."""
    if "," in response.headers.get("Content-Encoding", ""):
        # With nested compression, one chunk could expand to exhaust the memory.
        raise ItemError("has more than one Content-Encoding", code="nested_encoding")
    chunks = response.iter_bytes()
    prefix = b""
    try:
        while len(prefix) < SNIFF_BYTES and (chunk := next(chunks, b"")):
            prefix += chunk
    except httpx.TransportError as error:
        chunks = _raise_on_iteration(error)  # a download can still keep the bytes that arrived
    _check_for_captcha(response, prefix)
    return prefix, chain([prefix], chunks)


def read_body(response: httpx.Response, max_bytes: int) -> bytes:
    if (get_content_length(response) or 0) > max_bytes:
        raise PageTooLargeError(max_bytes)
    deadline = time.monotonic() + MAX_PAGE_SECONDS
    buffer = bytearray()
    _, chunks = stream_body(response)
    for chunk in chunks:
        buffer += chunk
        if len(buffer) > max_bytes:
            raise PageTooLargeError(max_bytes)
        if time.monotonic() > deadline:
            raise ItemError(f"timed out after {MAX_PAGE_SECONDS} s", code="page_timeout", is_permanent=False)
    body = bytes(buffer)
    _check_for_captcha(response, body)
    return body


def _raise_on_iteration(error: Exception) -> Iterator[bytes]:
    yield b""
    raise error


def _check_for_captcha(response: httpx.Response, body: bytes) -> None:
    # Only the title is checked, since a transcript may mention captchas.
    title = body.lower().partition(b"<title")[2].partition(b"</title")[0]
    if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and b"captcha" in title[:300]:
        raise TryLater(f"{response.url.host} returned a captcha; retry in a few hours with a longer --delay")
