from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from support.cli import run_mmid
from support.media import (
    SAMPLE_RATE,
    compute_face_correlation,
    make_portrait,
    read_gray_pixels,
    run_ffmpeg,
    save_image,
    save_video,
)
from support.tables import get_column, read_rows, write_rows

START, END, DURATION = 5.3, 8.7, 14
WINDOWS_PER_SECOND = 20


@pytest.fixture(scope="module")
def source_video(tmp_path_factory):
    """A video that is bright and loud from START to END, and dark and silent elsewhere."""
    times = np.arange(DURATION * SAMPLE_RATE) / SAMPLE_RATE
    tone = (0.5 * np.sin(2 * np.pi * 440 * times) * ((times >= START) & (times < END))).astype(np.float32)
    dark, bright = (np.full((64, 96, 3), level, np.uint8) for level in (30, 220))
    scenes = (dark, START), (bright, END - START), (dark, DURATION - END)
    return save_video(tmp_path_factory.mktemp("split") / "source.mp4", *scenes, audio=tone, key_frame_seconds=4)


def decode_frame_brightness(path):
    """Return the time and the mean gray level of each displayed frame."""
    with av.open(path) as container:
        return [(frame.time, frame.to_ndarray(format="gray").mean()) for frame in container.decode(video=0)]


def measure_peak_amplitudes(path):
    """Return the peak of each 50 ms window, decoded as a player does."""
    run_ffmpeg("-i", Path(path), f"-ar {SAMPLE_RATE} -ac 1 decoded.wav")
    samples = soundfile.read("decoded.wav")[0]
    window_samples = SAMPLE_RATE // WINDOWS_PER_SECOND
    return np.abs(samples[: len(samples) // window_samples * window_samples]).reshape(-1, window_samples).max(1)


@pytest.mark.parametrize(
    ("file_name", "ffmpeg_options", "split_options", "expects_stream_copy"),
    [
        ("a.mp4", "-c copy", "", True),
        ("a.mp4", "-c copy", "--reencode", False),
        ("a.mkv", "-c copy", "", True),
        ("a.flv", "-c copy", "", True),
        ("a.ts", "-c copy -output_ts_offset 300", "", True),
        ("a.ts", "-c copy", "--reencode", False),
        ("mp3.mkv", "-c:v copy -c:a libmp3lame", "", True),
        ("a.mov", "-c:a copy -c:v libx265 -x265-params log-level=none:keyint=40:scenecut=0", "", True),
        ("a.avi", "-c:v mpeg4 -bf 2 -g 54", "", False),
        ("a.wmv", "-g 40", "", False),
        ("a.mpg", "-r 30 -g 120 -ar 44100", "", False),
        ("a.webm", "-g 40", "", False),
    ],
)
def test_cut_between_key_frames_contains_only_its_interval(
    source_video, file_name, ffmpeg_options, split_options, expects_stream_copy
):
    run_ffmpeg("-i", source_video, ffmpeg_options, file_name)
    # Some containers start their timeline with the audio encoder's padding, just before the first frame.
    with av.open(file_name) as container:
        offset = next(container.decode(video=0)).time - container.start_time / av.time_base
    labels = {"person": "bo", "session": "mon", "speech": 2}
    write_rows("t.csv", [{"path": file_name, **labels, "start": START + offset, "end": END + offset}])
    (row,) = run_mmid("split t.csv -o out", split_options).rows
    assert row["path"].endswith("out/bo/mon/2.mp4")
    frames = decode_frame_brightness(row["path"])
    assert min(brightness for _, brightness in frames) > 200
    assert frames[0][0] == pytest.approx(0, abs=0.05)
    assert frames[-1][0] == pytest.approx(END - START, abs=0.55)
    peaks = measure_peak_amplitudes(row["path"])
    assert len(peaks) == pytest.approx((END - START) * WINDOWS_PER_SECOND, abs=2)
    assert peaks[1:-2].min() > 0.3
    with av.open(row["path"]) as container:
        has_hidden_pre_roll = any(packet.is_discard for packet in container.demux(video=0))
    assert has_hidden_pre_roll == expects_stream_copy


def test_audio_only_is_sample_accurate(source_video):
    write_rows("t.csv", [{"path": source_video, "start": START, "end": END}])
    (row,) = run_mmid("split t.csv -o out --audio-only").rows
    assert soundfile.info(row["path"]).frames == round((END - START) * SAMPLE_RATE)
    assert measure_peak_amplitudes(row["path"]).min() > 0.3


def test_special_characters_in_paths_and_duplicate_speech_ids(source_video):
    path = Path("-pipe:0 ș%d.mp4")
    path.write_bytes(source_video.read_bytes())
    intervals = (0, 1), (12, 99), (20, 21)
    write_rows("t.csv", [{"path": path, "speech": "1", "start": start, "end": end} for start, end in intervals])
    rows = run_mmid("split t.csv -o", Path("o:ut %d"), exit_code=3).rows
    assert get_column(rows, "source_end") == ["1", "14"]
    assert [len(decode_frame_brightness(row["path"])) for row in rows] == pytest.approx([10, 20], abs=3)
    assert "past the end" in read_rows("o:ut %d/errors.csv")[0]["error"]


def test_extract_faces_ignores_hidden_pre_roll_of_stream_copy():
    save_video("a.mp4", (make_portrait(0), 5.3), (make_portrait(1), 4), key_frame_seconds=10)
    split_table = run_mmid("split -o cut", write_rows("t.csv", [{"path": "a.mp4", "start": 5.3}])).stdout
    rows = run_mmid("extract-faces -o faces", stdin=split_table).rows
    (reference_row,) = run_mmid("extract-faces -o reference", save_image("reference.png", make_portrait(1))).rows
    assert [float(row["source_start"]) for row in rows] == pytest.approx([5.5, 7.5], abs=0.3)
    assert min(compute_face_correlation(row["path"], reference_row["path"]) for row in rows) > 0.8


@pytest.mark.parametrize(
    ("input_options", "output_options", "expected_aspect_ratio"),
    [("-display_rotation 90", "", 2 / 3), ("", "-aspect 3", 3)],
)
def test_cut_preserves_rotation_and_aspect_ratio(source_video, input_options, output_options, expected_aspect_ratio):
    run_ffmpeg(input_options, "-i", source_video, "-c copy", output_options, "a.mp4")
    (row,) = run_mmid("split -o out", write_rows("t.csv", [{"path": "a.mp4", "start": START, "end": END}])).rows
    run_ffmpeg("-i", Path(row["path"]), "-vf scale=iw*sar:ih -frames 1 displayed.png")
    height, width = read_gray_pixels("displayed.png").shape
    assert width / height == pytest.approx(expected_aspect_ratio)
