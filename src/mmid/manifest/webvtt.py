"""WebVTT captions."""

import html
from collections.abc import Iterable

from mmid.manifest.interval import Interval


def format_webvtt(cues: Iterable[tuple[Interval[float], str]]) -> str:
    """Format a caption file from intervals in seconds and their plain text, which is put on one line."""
    blocks = ["WEBVTT\n"]
    for interval, text in cues:
        payload = html.escape(" ".join(text.split()), quote=False)
        blocks.append(f"{_format_timestamp(interval.start)} --> {_format_timestamp(interval.end)}\n{payload}\n")
    return "\n".join(blocks)


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
