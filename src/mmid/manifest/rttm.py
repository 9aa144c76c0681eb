"""The RTTM format for speaker turns."""

import re

from mmid.manifest.interval import Interval


def format_rttm_line(recording: str, interval: Interval[float], speaker: str) -> str:
    return (
        f"SPEAKER {format_rttm_field(recording)} 1 {interval.start:.3f} {interval.duration:.3f} "
        f"<NA> <NA> {format_rttm_field(speaker)} <NA> <NA>\n"
    )


def format_rttm_field(text: str) -> str:
    """Replace whitespace, which separates RTTM fields."""
    return re.sub(r"\s", "_", text) or "<NA>"


def build_speaker_line_pattern(speaker: str) -> str:
    """Return a regular expression that matches each line of `speaker`."""
    return rf"(?m)^(\S+ ){{7}}{re.escape(format_rttm_field(speaker))} .*\n"
