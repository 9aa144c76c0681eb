"""Parsing of --since and --until."""

import re
from contextlib import suppress
from datetime import date, timedelta

from mmid.crawler.schema import EARLIEST_DAY, LATEST_DAY, DateWindow
from mmid.errors import UsageError

_AGE = re.compile(r"(\d{1,4}) ?([dw])", re.ASCII | re.IGNORECASE)
_DAYS_PER_UNIT = {"d": 1, "w": 7}


def parse_date_window(since: str | date | None, until: str | date | None) -> DateWindow:
    """Each bound is a date, an ISO date string, an age such as "14d" or "2w", or None for no bound."""
    window = DateWindow(
        _parse_day("--since", since) if since else EARLIEST_DAY,
        _parse_day("--until", until) if until else LATEST_DAY,
    )
    if window.until < window.since:
        raise UsageError(f"--until ({window.until}) is before --since ({window.since})")
    return window


def _parse_day(flag: str, value: str | date) -> date:
    text = f"{value:%Y-%m-%d}" if isinstance(value, date) else value.strip()
    if age := _AGE.fullmatch(text):
        return date.today() - timedelta(days=int(age[1]) * _DAYS_PER_UNIT[age[2].lower()])
    with suppress(ValueError):
        day = date.fromisoformat(text)
        if EARLIEST_DAY <= day <= LATEST_DAY:
            return day
    raise UsageError(f"{flag} must be a date such as 2026-05-01, or an age such as 14d or 2w, not {text!r}")
