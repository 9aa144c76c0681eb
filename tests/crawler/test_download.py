"""Resumed, replaced and invalid downloads, and HLS streams."""

import resource
import subprocess
import time
from pathlib import Path

import pytest

from support.cli import run_mmid, start_mmid_process
from support.crawling import CDEP_BLOCK, DAY, DAY_OPTIONS, assert_rerun_matches_fresh_crawl, run_crawl
from support.media import compute_face_correlation, run_ffmpeg
from support.mock_site import format_past_date
from support.tables import get_column, read_rows

HLS_OPTIONS = {
    "plain": [],
    "byte ranges": ["-hls_flags single_file"],
    # A Path is passed as one argument.
    "separate audio": ["-hls_segment_type fmp4 -map 0:v -map 0:a -var_stream_map", Path("v:0,agroup:s a:0,agroup:s")],
}


def serve_hls(site, video, layout):
    Path("source.mp4").write_bytes(video)
    Path("hls").mkdir()
    common_options = "-i source.mp4 -c copy -hls_time 2 -hls_list_size 0 -master_pl_name all.m3u8"
    run_ffmpeg(common_options, *HLS_OPTIONS[layout], "hls/%v.m3u8")
    site.files |= {f"/hls/{path.name}": path.read_bytes() for path in Path("hls").iterdir()}
    site.add_debate("A", format_past_date(2), [{"anf_sekunder": "6"}], url="/hls/all.m3u8")


def serve_truncated_video(site):
    Path("source.mp4").write_bytes(site.files["/B.mp4"])
    run_ffmpeg("-i source.mp4 -c copy -movflags faststart faststart.mp4")
    site.files["/B.mp4"] = Path("faststart.mp4").read_bytes()[:-20_000]


def extract_last_face_and_speech_end(input_path, output_directory):
    face_path = run_mmid("extract-faces", input_path, "-o", output_directory / "faces").rows[-1]["path"]
    speech_end = run_mmid("vad", input_path, "-o", output_directory / "voices").rows[0]["source_end"]
    return face_path, float(speech_end)


@pytest.fixture(scope="module")
def source_video_extracts(tmp_path_factory, sample_videos):
    directory = tmp_path_factory.mktemp("source_video")
    (directory / "source.mp4").write_bytes(sample_videos[0])
    return extract_last_face_and_speech_end(directory / "source.mp4", directory)


@pytest.mark.parametrize("has_changed", [False, True])
def test_killed_download_resumes_unless_file_changed(debate_site, sample_videos, has_changed):
    debate_site.faults["/B.mp4"] = ["stall"]
    process = start_mmid_process(debate_site.format_crawl_command())
    try:
        assert debate_site.stalled.wait(60)
        partial_files = "raw/.mmid/kept/downloads/*/video"
        while process.poll() is None and not any(path.stat().st_size for path in Path().glob(partial_files)):
            time.sleep(0.01)
        assert "another run" in run_crawl(debate_site, exit_code=75).stderr
    finally:
        process.kill()
        process.wait()
    if has_changed:
        debate_site.files["/B.mp4"] = sample_videos[0]
    assert len(run_crawl(debate_site, "--since 1d").rows) == 2
    statuses = [request.status for request in debate_site.requests if request.path == "/B.mp4"]
    assert statuses == [200, 200 if has_changed else 206]
    assert_rerun_matches_fresh_crawl(debate_site)


def test_partial_download_keeps_stored_path(mock_site, sample_videos):
    mock_site.add_sitting(9, DAY, CDEP_BLOCK, extra_html='<video src="/9.mp4">')
    mock_site.files["/9.mp4"] = sample_videos[0]
    mock_site.faults["/9.mp4"] = ["disconnect", (403,)]
    run_crawl(mock_site, DAY_OPTIONS, source="cdep", exit_code=3)
    partial_path = Path(
        "raw/.mmid/kept/downloads/f15032b48323c5f6dddd9eb25f096623/video"
    )  # as written by commit 086e81b
    assert partial_path.read_bytes() == sample_videos[0][: len(sample_videos[0]) // 2]


def test_replaced_video_and_new_times_are_published_together(debate_site, sample_videos):
    run_crawl(debate_site)
    debate_site.add_debate("B", format_past_date(2), [{"startpos": "1"}], sample_videos[0])
    debate_site.faults["/B.mp4"] = [(403,)]
    row = run_crawl(debate_site, exit_code=3).rows[1]
    assert (row["start"], Path(row["path"]).read_bytes()) == ("0", sample_videos[1])
    assert_rerun_matches_fresh_crawl(debate_site)


def test_truncated_video_is_reported_once_until_it_changes(debate_site, sample_videos):
    serve_truncated_video(debate_site)
    assert "is truncated" in run_crawl(debate_site, exit_code=3).stderr
    assert len(run_crawl(debate_site).rows) == len(read_rows("raw/errors.csv")) == 1
    assert "is truncated" in run_crawl(debate_site, "--retry", exit_code=3).stderr
    debate_site.files["/B.mp4"] = sample_videos[1]
    assert_rerun_matches_fresh_crawl(debate_site)


def test_full_disk_keeps_finished_sittings_and_partial_download(debate_site, sample_videos):
    max_file_size = len(sample_videos[1]) + 100_000
    debate_site.files["/B.mp4"] += bytes(max_file_size)
    process = start_mmid_process(
        debate_site.format_crawl_command(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    _, stderr = process.communicate()
    assert (process.returncode, "Traceback" in stderr) == (1, False)
    assert get_column(read_rows("raw/index.csv"), "speech") == ["A-1"]
    assert_rerun_matches_fresh_crawl(debate_site)
    assert 206 in [request.status for request in debate_site.requests]


@pytest.mark.parametrize("layout", HLS_OPTIONS)
def test_hls_download_matches_source_video(mock_site, sample_videos, source_video_extracts, layout):
    serve_hls(mock_site, sample_videos[0], layout)
    if layout == "plain":
        mock_site.faults["/hls/02.ts"] = [(403,)]
        run_crawl(mock_site, exit_code=3)
    run_crawl(mock_site)
    if layout == "plain":
        assert sum(request.path == "/hls/00.ts" for request in mock_site.requests) == 1
    face_path, speech_end = extract_last_face_and_speech_end("raw", Path())
    expected_face_path, expected_speech_end = source_video_extracts
    assert compute_face_correlation(face_path, expected_face_path) > 0.99
    assert speech_end == pytest.approx(expected_speech_end, abs=0.25)


def test_live_encrypted_and_local_file_playlists_give_no_video(mock_site, sample_videos):
    serve_hls(mock_site, sample_videos[0], "plain")
    playlist = mock_site.files["/hls/0.m3u8"].decode()
    mock_site.put("/hls/0.m3u8", playlist.replace("#EXT-X-ENDLIST", ""))
    assert "waiting for a video" in run_crawl(mock_site).stderr
    mock_site.put("/hls/0.m3u8", playlist.replace("#EXTINF", '#EXT-X-KEY:METHOD=AES-128,URI="k"\n#EXTINF', 1))
    assert "is encrypted" in run_crawl(mock_site, exit_code=3).stderr
    mock_site.put("/hls/0.m3u8", playlist.replace("01.ts", Path("hls/01.ts").resolve().as_uri()))
    assert "only http and https" in run_crawl(mock_site, exit_code=3).stderr
    assert not read_rows("raw/index.csv")
