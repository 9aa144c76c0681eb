import time
from datetime import date

import pytest

from mmid.crawler.scheduling import is_retry_due, schedule_requests
from mmid.crawler.schema import CrawlRequest, CrawlState, DateWindow

DAY_SECONDS = 24 * 3600
WINDOW = DateWindow(date(2026, 5, 1), date(2026, 5, 31))


def make_state(key, **fields):
    return CrawlState(CrawlRequest(key, "url", revision="r1"), WINDOW, **fields)


@pytest.mark.parametrize(("pending_days", "idle_days", "is_due"), [(29, 0, True), (130, 9, False), (130, 11, True)])
def test_pending_request_backs_off_after_grace_period(pending_days, idle_days, is_due):
    last_time = time.time() - idle_days * DAY_SECONDS
    first_time = last_time - pending_days * DAY_SECONDS
    state = make_state("A", pending_reason="video", first_attempt_time=first_time, last_attempt_time=last_time)
    assert is_retry_due(state) == is_due


def test_new_requests_precede_least_recently_attempted():
    states = {
        "failed": make_state("failed", has_failed=True, last_attempt_time=3),
        "in window": make_state("in window", sitting_days=[date(2026, 5, 5)], last_attempt_time=2),
        "revised": make_state("revised", sitting_days=[date(2020, 1, 1)], last_attempt_time=1),
        "unchanged": make_state("unchanged", sitting_days=[date(2020, 1, 1)]),
    }
    revisions = {"in window": "r1", "revised": "r2", "unchanged": "r1", "new": "r1"}
    listed_requests = [CrawlRequest(key, "url", revision=revision) for key, revision in revisions.items()]
    requests = schedule_requests(listed_requests, states, WINDOW)
    assert [request.key for request in requests] == ["new", "revised", "in window", "failed"]
