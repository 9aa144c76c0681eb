from mmid.manifest.interval import Interval
from mmid.manifest.webvtt import format_webvtt


def test_cues_are_escaped_single_lines_with_millisecond_timestamps():
    cues = [(Interval(0.0, 59.9996), "A <b>\n& C"), (Interval(3725.5, 3726.0), "unknown")]
    assert format_webvtt(cues) == (
        "WEBVTT\n\n00:00:00.000 --> 00:01:00.000\nA &lt;b&gt; &amp; C\n\n01:02:05.500 --> 01:02:06.000\nunknown\n"
    )


def test_empty_file_has_only_the_header():
    assert format_webvtt([]) == "WEBVTT\n"
