import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.manifest.timestamps import format_seconds, parse_seconds


@given(st.integers(0, 86_400_000))
def test_every_time_notation_parses_to_same_seconds(milliseconds):
    seconds = milliseconds / 1000
    minutes, remainder = divmod(milliseconds, 60_000)
    clock_time = f"{minutes // 60}:{minutes % 60:02}:{remainder / 1000:06.3f}"
    for text in (format_seconds(seconds), clock_time, clock_time.replace(".", ","), f"{seconds:,.4f}"):
        assert parse_seconds(text) == pytest.approx(seconds)


def test_zero_and_missing_times_format_differently():
    assert [format_seconds(seconds) for seconds in (None, 0.0, 10.0, 1.25)] == ["", "0", "10", "1.25"]
