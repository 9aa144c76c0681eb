"""Which requests a run processes, and in which order."""

import time
from collections.abc import Mapping

from mmid.crawler.schema import CrawlRequest, CrawlState, DateWindow

# Many documents are never debated. A pending request is retried on every run for this long. After that, the interval
# between attempts is a fraction of the additional time that it has been pending.
PENDING_GRACE_SECONDS = 30 * 24 * 3600
PENDING_BACKOFF_FRACTION = 0.1


def is_retry_due(state: CrawlState) -> bool:
    """Whether a failed or pending request is attempted now, whatever the run's window."""
    overdue_seconds = state.last_attempt_time - state.first_attempt_time - PENDING_GRACE_SECONDS
    has_backoff_elapsed = time.time() - state.last_attempt_time >= overdue_seconds * PENDING_BACKOFF_FRACTION
    return state.has_failed or (bool(state.pending_reason) and has_backoff_elapsed)


def schedule_requests(
    listed_requests: list[CrawlRequest], states: Mapping[str, CrawlState], window: DateWindow
) -> list[CrawlRequest]:
    """Select the retries that are due, and the listed requests that may have a sitting in `window`.

    Args:
        states: The stored states of one source, by `CrawlRequest.key`.

    Returns:
        New requests first and then the least recently attempted, so that interrupted runs still reach all of them.
    """
    requests = {key: state.request for key, state in states.items() if is_retry_due(state)}
    for request in listed_requests:
        if request.key in requests or _can_overlap_window(request, states.get(request.key), window):
            requests[request.key] = request

    def get_sort_key(request: CrawlRequest) -> tuple[float, str, str]:
        state = states.get(request.key)
        return state.last_attempt_time if state else 0, str(request.day), request.key

    return sorted(requests.values(), key=get_sort_key)


def _can_overlap_window(request: CrawlRequest, state: CrawlState | None, window: DateWindow) -> bool:
    if state is None:
        return True
    if request.day:
        return request.day in window
    # Unless its revision is known to be unchanged, a file may have been rewritten to cover other days.
    if not request.revision or request.revision != state.request.revision:
        return True
    return any(day in window for day in state.sitting_days)
