"""The contract of `mmid crawl`: incremental reruns, its options and its declared artifacts."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from mmid.commands.crawl import OUTPUT_SPEC
from mmid.storage.output_directory import open_output_directory
from support.cli import list_imported_packages, run_mmid
from support.crawling import DAY, add_two_debates, assert_rerun_matches_fresh_crawl, mask_external_hosts, run_crawl
from support.files import get_file_stamps, read_contents
from support.mock_site import format_past_date
from support.tables import get_column, read_rows


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    mask_external_hosts(monkeypatch)


@pytest.fixture
def debate_site(mock_site, sample_videos):
    return add_two_debates(mock_site, sample_videos)


def test_rerun_downloads_nothing_and_restores_deleted_video_only_with_refetch(debate_site, sample_videos):
    rows = run_crawl(debate_site).rows
    assert get_column(rows, "sha256") == [hashlib.sha256(video).hexdigest() for video in sample_videos]
    face_rows = run_mmid("extract-faces raw -o faces").rows
    os.remove(rows[0]["path"])
    stamps = get_file_stamps("raw")
    debate_site.requests.clear()
    assert not list_imported_packages(debate_site.format_crawl_command()) & {"av", "numpy"}
    assert (debate_site.count_bytes_sent(), get_file_stamps("raw")) == (0, stamps)
    assert run_mmid("extract-faces raw -o faces").rows == face_rows
    assert all(request.headers["User-Agent"].startswith("mmid/") for request in debate_site.requests)
    run_crawl(debate_site, "--refetch")
    assert Path(rows[0]["path"]).read_bytes() == sample_videos[0]


def test_index_accumulates_across_windows_and_applies_corrections(debate_site):
    assert get_column(run_crawl(debate_site, "--since 14d").rows, "speech") == ["B-1"]
    assert not debate_site.count_bytes_sent("A.mp4")
    assert get_column(run_crawl(debate_site, "--until 2w").rows, "speech") == ["A-1", "B-1"]
    debate_site.add_debate("B", format_past_date(2), [{"startpos": "1"}])
    debate_site.list_documents("B")
    assert get_column(run_crawl(debate_site, "--since 14d").rows, "start") == ["0", "1"]


@pytest.mark.parametrize("pending_reason", ["video", "transcript"])
def test_pending_sitting_is_retried_outside_window(mock_site, sample_videos, pending_reason):
    if pending_reason == "video":
        mock_site.add_debate("A", format_past_date(30))
    else:
        mock_site.add_debate("A", format_past_date(30), speeches=[], video=sample_videos[0])
    assert not run_crawl(mock_site, "--since 40d").rows
    assert get_column(read_rows("raw/pending.csv"), "for") == [pending_reason]
    mock_site.add_debate("A", format_past_date(30), video=sample_videos[0])
    mock_site.list_documents()
    assert len(run_crawl(mock_site, "--since 1d").rows) == 1
    assert not read_rows("raw/pending.csv")


def test_dry_run_limit_and_no_video(debate_site):
    actions = run_crawl(debate_site, "--dry-run").rows
    video_urls = [action["address"] for action in actions if action["fetch"] == "video"]
    assert video_urls == [f"{debate_site.url}/A.mp4", f"{debate_site.url}/B.mp4"]
    assert not Path("raw").exists()
    assert get_column(run_crawl(debate_site, "--no-video").rows, "sha256") == ["", ""]
    assert not debate_site.count_bytes_sent(".mp4")
    assert sum(map(bool, get_column(run_crawl(debate_site, "--limit 1").rows, "sha256"))) == 1
    contents = read_contents("raw")
    assert set(get_column(run_crawl(debate_site, "--dry-run").rows, "sitting")) == {"B"}
    assert read_contents("raw") == contents
    assert all(get_column(run_crawl(debate_site, "--limit 1").rows, "sha256"))
    assert_rerun_matches_fresh_crawl(debate_site)


def test_video_of_excluded_person_is_not_downloaded(mock_site, sample_videos):
    mock_site.add_debate("A", format_past_date(2), video=sample_videos[0])
    Path("excluded.txt").write_text("007\n")
    assert not run_crawl(mock_site, MMID_EXCLUDE="excluded.txt").rows
    assert not mock_site.count_bytes_sent(".mp4")


@pytest.mark.parametrize(("flag", "content"), [("--aliases", "alias,person\n7,ana\n"), ("--exclude", "7\n")])
def test_id_without_leading_zeros_is_reported(mock_site, flag, content):
    mock_site.add_debate("A", DAY)
    Path("ids.csv").write_text(content)
    assert "no person has the ID 7; did you mean 007?" in run_crawl(mock_site, "--no-video", flag, "ids.csv").stderr


def test_moved_output_directory_downloads_nothing(debate_site):
    run_crawl(debate_site, "-o original")
    shutil.move("original", "raw")
    debate_site.requests.clear()
    assert all(Path(row["path"]).exists() for row in run_crawl(debate_site).rows)
    assert not debate_site.count_bytes_sent()


def test_state_eraser_removes_turns_and_cached_pages(mock_site):
    speeches = [{"intressent_id2": "0042"}, {"intressent_id": "008", "startpos": "3"}]
    mock_site.add_debate("A", DAY, speeches)
    assert get_column(run_crawl(mock_site, "--no-video").rows, "person") == ["0042", "008"]
    with open_output_directory("raw", OUTPUT_SPEC) as output:
        OUTPUT_SPEC.erase_state(output, "007")  # an alternate ID of 0042
    assert not Path("raw/.mmid/kept/pages").exists()
    mock_site.list_documents()
    assert get_column(run_crawl(mock_site, "--no-video").rows, "person") == ["008"]


def test_help_lists_sources_without_importing_extractors():
    help_text = run_mmid("crawl --help").stdout
    assert all(source in help_text for source in ("cdep", "optv", "riksdag"))
    assert not list_imported_packages("crawl --help") & {"httpx", "bs4", "lxml", "numpy"}


@pytest.mark.parametrize(
    "arguments",
    ["moon", "optv", "cdep --since 5/5/26", "cdep --since 1d --until 2d", "cdep --limit 0", "cdep --video-url {x}"],
)
def test_usage_error_sends_no_request_and_writes_nothing(mock_site, arguments):
    base_url_option = "" if arguments == "optv" else f"--base-url {mock_site.url}"  # optv has no default site
    run_mmid("crawl -o raw", arguments, base_url_option, exit_code=2)
    assert not mock_site.requests
    assert not os.listdir()
