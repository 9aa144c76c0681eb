"""Counts, name lists and metrics formatted for messages and tables."""

from collections.abc import Iterable

MAX_LISTED_NAMES = 10
METRIC_DECIMALS = 6


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_names(names: Iterable[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` names in sorted order, and count the rest."""
    sorted_names = sorted(names)
    omitted_count = len(sorted_names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(sorted_names[:MAX_LISTED_NAMES]) + suffix


def format_metric(value: float | None) -> str:
    """Format to `METRIC_DECIMALS` decimals. `None` gives an empty cell."""
    return "" if value is None else f"{value:.{METRIC_DECIMALS}f}"
