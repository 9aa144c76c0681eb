"""No unfinished request is dropped and no video goes stale, whatever the sequence of runs."""

import mmid
from mmid.crawler import video_library
from support.crawling import DAY, read_videos, run_crawl
from support.mock_site import format_past_date
from support.tables import get_column, read_rows


def test_pending_request_keeps_windows_of_all_earlier_runs(mock_site, sample_videos):
    mock_site.put("/dokumentstatus/A.json", {"dokumentstatus": {"dokument": {}}})
    mock_site.add_debate("B", format_past_date(10), [])
    for age in ("14d", "60d"):
        run_crawl(mock_site, "--since", age)
    mock_site.add_debate("A", format_past_date(30), video=sample_videos[0])
    mock_site.add_debate("B", format_past_date(11), video=sample_videos[1])  # its video was dated after midnight
    assert read_videos(run_crawl(mock_site, "--since 1d").rows) == sample_videos


def test_no_video_run_keeps_failed_video_pending(mock_site, sample_videos):
    mock_site.add_debate("A", format_past_date(30), video=sample_videos[0])
    mock_site.faults["/A.mp4"] = [(403,)]
    run_crawl(mock_site, exit_code=3)
    run_crawl(mock_site, "--no-video --since 1d")
    assert get_column(read_rows("raw/pending.csv"), "for") == ["video"]
    assert all(get_column(run_crawl(mock_site, "--since 1d").rows, "sha256"))


def test_request_that_aborts_every_run_does_not_starve_others(mock_site, sample_videos):
    mock_site.add_debate("A", DAY)
    mock_site.add_debate("B", DAY, video=sample_videos[1])
    mock_site.files["/A.mp4"] = (503, b"", {"Retry-After": "3600"})
    for _ in range(2):
        run_crawl(mock_site, exit_code=75)
    assert get_column(read_rows("raw/index.csv"), "speech") == ["B-1"]


def test_only_transient_failures_count_toward_consecutive_limit(mock_site):
    failing_ids = [f"A{number}" for number in range(10)]
    for document_id in [*failing_ids, "B"]:
        mock_site.add_debate(document_id, DAY)
    mock_site.faults |= {f"/dokumentstatus/{document_id}.json": [(403,)] for document_id in failing_ids}
    assert "10 consecutive pages failed" in run_crawl(mock_site, "--no-video -o aborted", exit_code=1).stderr
    mock_site.put("/robots.txt", "User-agent: *\nDisallow: /dokumentstatus/A")
    assert get_column(run_crawl(mock_site, "--no-video", exit_code=3).rows, "speech") == ["B-1"]
    run_crawl(mock_site, "--no-video")


def test_changed_times_trigger_revalidation_of_old_video(mock_site, sample_videos, monkeypatch):
    monkeypatch.setattr(video_library, "REVALIDATION_SECONDS", 0)
    for start, video in enumerate(sample_videos):
        mock_site.add_debate("A", DAY, [{"startpos": str(start)}], video)
        assert read_videos(mmid.crawl("riksdag", "raw", base_url=mock_site.url, delay=0).table.rows) == [video]
