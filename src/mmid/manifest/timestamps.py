"""Parsing and formatting of the time cells of a table."""

import re

MAX_SECONDS = 7 * 24 * 3600

_CLOCK_TIME = re.compile(r"(?:(\d{1,4}):)?(\d{1,5}):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_DECIMAL_NUMBER = re.compile(r"\+?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED_NUMBER = re.compile(r"([1-9]\d{0,2}([., '\u2019\xa0\u202f])\d{3})(?!\2)(?:[.,](\d+))?", re.ASCII)


def parse_seconds(text: str, decimal_mark: str = ".") -> float:
    """Parse `75.5`, `75,5`, `1:15.5` or `0:01:15.5`. `decimal_mark` disambiguates only forms like `1,234`.

    Raises:
        ValueError: With a message that is worded to follow the cell's value.
    """
    if clock_time := _CLOCK_TIME.fullmatch(text):
        hours, minutes, remainder = clock_time.groups()
        seconds = int(hours or 0) * 3600 + int(minutes) * 60 + float(remainder.replace(",", "."))
    elif (grouped := _GROUPED_NUMBER.fullmatch(text)) and (grouped[3] or grouped[2] not in ".,"):
        seconds = float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    elif grouped and grouped[2] != decimal_mark:
        raise ValueError(
            f"could be {text.replace(grouped[2], '')} seconds or a little over {text.split(grouped[2])[0]}; "
            "write it without a thousands separator, or with a fourth decimal"
        )
    elif _DECIMAL_NUMBER.fullmatch(text):
        seconds = float(text.replace(",", "."))
    else:
        raise ValueError("is not a time; write seconds from the start, such as 75.5 or 1:15.5")
    if seconds > MAX_SECONDS:
        raise ValueError(f"is past the limit of {MAX_SECONDS} seconds (a week)")
    return seconds


def format_seconds(seconds: float | None) -> str:
    """Format to microseconds without trailing zeros. `None` gives an empty cell."""
    return "" if seconds is None else f"{seconds:.6f}".rstrip("0").rstrip(".")
