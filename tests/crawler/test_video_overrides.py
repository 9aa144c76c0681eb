"""--video-url and --video-dir never pair a sitting with the video of another."""

from pathlib import Path

from support.crawling import CDEP_BLOCK, DAY, DAY_OPTIONS, list_cdep_sittings, read_videos, run_crawl


def test_date_does_not_identify_video_of_debate(mock_site, sample_videos):
    mock_site.add_debate("A", DAY, video=sample_videos[0])
    mock_site.add_debate("B", DAY, video=sample_videos[1])
    mock_site.files[f"/{DAY}.mp4"] = sample_videos[0]
    result = run_crawl(mock_site, "--video-url", mock_site.url + "/{date}.mp4", exit_code=3)
    assert ("put {id} in --video-url" in result.stderr, result.rows) == (True, [])
    Path("local").mkdir()
    Path(f"local/A_{DAY}.mp4").write_bytes(sample_videos[0])
    assert read_videos(run_crawl(mock_site, "--video-dir local").rows) == sample_videos


def test_date_identifies_file_only_on_day_with_one_sitting(mock_site, sample_videos):
    mock_site.add_sitting(9, DAY)
    mock_site.add_sitting(8, DAY, CDEP_BLOCK)
    Path("local").mkdir()
    Path(f"local/{DAY}.mp4").write_bytes(sample_videos[0])
    assert len(run_crawl(mock_site, "--video-dir local -o single", DAY_OPTIONS, source="cdep").rows) == 1
    list_cdep_sittings(mock_site, [8, 9])
    assert not run_crawl(mock_site, "--video-dir local", DAY_OPTIONS, source="cdep").rows


def test_url_template_requires_id_on_day_with_two_sittings(mock_site, sample_videos):
    for sitting_id in (8, 9):
        mock_site.add_sitting(sitting_id, DAY, CDEP_BLOCK)
    list_cdep_sittings(mock_site, [8, 9])
    mock_site.files |= {"/20260505.mp4": sample_videos[0], "/8.mp4": sample_videos[0], "/9.mp4": sample_videos[1]}
    options = f"{DAY_OPTIONS} --video-url {mock_site.url}"
    result = run_crawl(mock_site, options + "/{date:%Y%m%d}.mp4", source="cdep", exit_code=3)
    assert ("put {id} in --video-url" in result.stderr, result.rows) == (True, [])
    assert read_videos(run_crawl(mock_site, options + "/{id}.mp4", source="cdep").rows) == sample_videos
