from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.crawler.date_window import parse_date_window
from mmid.crawler.schema import EARLIEST_DAY, LATEST_DAY, DateWindow
from mmid.errors import UsageError

days = st.dates(EARLIEST_DAY, LATEST_DAY)
windows = st.lists(days, min_size=2, max_size=2).map(lambda bounds: DateWindow(*sorted(bounds)))


def test_missing_bounds_cover_all_days():
    assert parse_date_window(None, "") == DateWindow(EARLIEST_DAY, LATEST_DAY)


@pytest.mark.parametrize("value", [" 2026-05-05 ", date(2026, 5, 5), datetime(2026, 5, 5, 13)])
def test_window_includes_both_bounds(value):
    window = parse_date_window(value, value)
    assert [date(2026, 5, day) in window for day in (4, 5, 6)] == [False, True, False]


@pytest.mark.parametrize(("age", "day_count"), [("0d", 0), ("14d", 14), ("2 W", 14)])
def test_age_counts_back_from_today(age, day_count):
    day_before_call = date.today()
    since = parse_date_window(age, None).since
    assert day_before_call <= since + timedelta(day_count) <= date.today()


@pytest.mark.parametrize("value", ["5/5/26", "2026-02-30", "1899-12-31", "-3d", "3m"])
def test_invalid_day_names_flag(value):
    with pytest.raises(UsageError, match="--until must be a date"):
        parse_date_window(None, value)


def test_reversed_bounds_are_rejected():
    with pytest.raises(UsageError, match="is before --since"):
        parse_date_window("2026-05-06", "2026-05-05")


@given(windows, windows, days)
def test_merged_window_covers_both(left, right, day):
    assert left.merge(right) == right.merge(left)
    assert day in left.merge(right) or not (day in left or day in right)
