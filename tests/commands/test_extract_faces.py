import os
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mock_parliament import render_frame
from support.cli import run_mmid
from support.files import read_contents
from support.media import (
    compute_face_correlation,
    load_orl_faces,
    make_portrait,
    make_speech,
    run_ffmpeg,
    save_audio,
    save_image,
    save_video,
)
from support.tables import get_column, read_rows, write_rows

BACKGROUND = render_frame(None)


def get_source_times(result):
    return [float(seconds) for seconds in get_column(result.rows, "source_start")]


def draw_face(image, person_index, center, height):
    """Return a copy of `image` with an ORL face of `height` pixels at `center` (x, y)."""
    face = cv2.cvtColor(load_orl_faces()[person_index][0], cv2.COLOR_GRAY2RGB)
    matrix = np.array([[1, 0, -46], [0, 1, -56]]) * height / 112 + [[0, 0, center[0]], [0, 0, center[1]]]
    return cv2.warpAffine(face, matrix, image.shape[1::-1], image.copy(), borderMode=cv2.BORDER_TRANSPARENT)


def extract_reference_crops(*person_indices):
    image_paths = [save_image(f"references/{index}.png", make_portrait(index)) for index in person_indices]
    return get_column(run_mmid("extract-faces -o reference-crops", *image_paths).rows, "path")


def find_nearest_reference(crop_path, reference_paths):
    return np.argmax([compute_face_correlation(crop_path, reference_path) for reference_path in reference_paths])


def compute_min_correlation(rows, reference_path):
    return min(compute_face_correlation(path, reference_path) for path in get_column(rows, "path"))


def test_one_crop_per_step_within_each_segment(any_detector):
    save_video("a.mp4", (make_portrait(0), 7.3), (make_portrait(1), 12.7), key_frame_seconds=10)
    write_rows(
        "t.csv", [{"path": "a.mp4", "person": 0, "end": 7.3}, {"path": "a.mp4", "person": 1, "start": 7.3, "end": 99}]
    )
    rows = run_mmid("extract-faces t.csv -o out").rows
    assert Counter(get_column(rows, "person")) == {"0": 4, "1": 7}
    reference_paths = extract_reference_crops(0, 1)
    for row in rows:
        assert find_nearest_reference(row["path"], reference_paths) == int(row["person"])
        with Image.open(row["path"]) as crop:
            assert crop.size == (160, 160)


def test_max_per_speech_spreads_crops_evenly():
    save_video("a.mp4", (make_portrait(0), 60))
    assert get_source_times(run_mmid("extract-faces a.mp4 --max-per-speech 3 -o out")) == [0, 20, 40]


def test_long_segment_is_partitioned_without_missing_or_duplicate_steps():
    save_video("loop.mp4", (make_portrait(0), 4), (make_portrait(1), 4))
    run_ffmpeg("-stream_loop 59 -i loop.mp4 -an -c copy -movflags +faststart long.mp4")
    run_ffmpeg("-i long.mp4 -f lavfi -t 800 -i anullsrc=mono:8000 -c:v copy -c:a alac longer-audio.mp4")
    write_rows("t.csv", [{"path": "long.mp4", "start": 4}, {"path": "long.mp4", "start": 100, "end": 130}])
    result = run_mmid("extract-faces t.csv --every 12 --jobs 3 -o parallel")
    assert get_source_times(result) == pytest.approx([*range(4, 480, 12), 100, 112, 124], abs=2.1)
    run_mmid("extract-faces t.csv --every 12 --jobs 1 -o serial")
    assert read_contents("serial") == read_contents("parallel")
    assert len(run_mmid("extract-faces longer-audio.mp4 --every 24 -o out").rows) == 20

    os.truncate("long.mp4", os.path.getsize("long.mp4") // 2)
    assert len(run_mmid("extract-faces long.mp4 --every 24 -o out", exit_code=3).rows) == 10
    (error_row,) = read_rows("out/errors.csv")
    assert "truncated" in error_row["error"]


@pytest.mark.parametrize("second_encoding", ["-profile:v baseline", "-colorspace bt709"])
def test_crops_are_independent_of_previously_decoded_segments(second_encoding):
    save_video("source.mp4", (make_portrait(0), 12))
    run_ffmpeg("-i source.mp4 -an -g 50 -x264-params open-gop=1 first.mp4")
    run_ffmpeg("-i source.mp4 -an -g 50", second_encoding, "second.mp4")
    Path("parts.txt").write_text("file first.mp4\nfile second.mp4\n")
    run_ffmpeg("-f concat -i parts.txt -c copy joined.mp4")
    early_row = {"path": "joined.mp4", "start": 4, "end": 8}
    late_row = {"path": "joined.mp4", "start": 14, "end": 20}
    run_mmid("extract-faces -o incremental", write_rows("t.csv", [early_row]))
    run_mmid("extract-faces -o incremental", write_rows("t.csv", [early_row, late_row]))
    assert len(run_mmid("extract-faces t.csv --jobs 1 -o fresh").rows) == 5
    assert read_contents("incremental") == read_contents("fresh")


@pytest.mark.parametrize(("frame_rate", "step_seconds", "b_frame_count"), [("2", 2, 7), ("1/7", 14, 1)])
def test_low_frame_rate_with_b_frames_gives_a_crop_per_step(frame_rate, step_seconds, b_frame_count):
    run_ffmpeg(
        f"-framerate {frame_rate} -loop 1 -t {10 * step_seconds} -i",
        save_image("a.png", make_portrait(0)),
        f"-pix_fmt yuv420p -preset veryfast -b_strategy 0 -bf {b_frame_count} a.mp4",
    )
    assert len(run_mmid(f"extract-faces a.mp4 --every {step_seconds} -o out").rows) >= 9


def test_later_frames_are_retried_after_a_rejection(any_detector):
    save_video("a.mp4", (BACKGROUND, 0.8), (make_portrait(0), 1.1), (BACKGROUND, 2.1))
    result = run_mmid("extract-faces a.mp4 -o out")
    (seconds,) = get_source_times(result)
    assert 0.8 <= seconds < 1.9
    assert "1 no face" in result.stderr


@pytest.mark.parametrize(
    ("frame", "reason", "accepting_options"),
    [
        (cv2.GaussianBlur(make_portrait(0), (0, 0), 4), "blurred", None),
        (draw_face(BACKGROUND, 0, (240, 100), 70), "tiny", "--min-face 20"),
        (draw_face(draw_face(BACKGROUND, 0, (240, 110), 130), 1, (120, 110), 130), "ambiguous", "--pick central"),
        (draw_face(BACKGROUND, 0, (420, 190), 95), "inset", "--edge-faces"),
    ],
    ids=["blurred", "tiny", "ambiguous", "inset"],
)
def test_rejected_faces_are_counted_by_reason(any_detector, frame, reason, accepting_options):
    save_video("a.mp4", (frame, 2))
    result = run_mmid("extract-faces a.mp4 -o out", "--min-face 75" if reason == "tiny" else "")
    assert result.rows == []
    assert f"1 {reason}" in result.stderr
    if accepting_options:
        assert len(run_mmid("extract-faces a.mp4 -o out", accepting_options).rows) == 1


def test_track_ends_when_the_scene_changes(shared_data):
    single_face = draw_face(BACKGROUND, 0, (300, 110), 110)
    two_faces = draw_face(single_face, 1, (160, 110), 110)
    new_face = draw_face(BACKGROUND, 2, (150, 110), 110)
    scenes = (single_face, 4), (two_faces, 2), (single_face, 4), (BACKGROUND, 2), (single_face, 2), (new_face, 2)
    save_video("a.mp4", *scenes)
    result = run_mmid("extract-faces a.mp4 -o out")
    assert get_source_times(result) == [0, 2, 6, 8, 12, 14]
    assert "1 ambiguous, 1 no face" in result.stderr
    reference_paths = extract_reference_crops(0, 2)
    assert [find_nearest_reference(row["path"], reference_paths) for row in result.rows] == [0] * 5 + [1]


def test_interpreter_inset_is_ignored(any_detector):
    save_video("a.mp4", (draw_face(draw_face(BACKGROUND, 0, (240, 100), 100), 1, (420, 190), 100), 2))
    (row,) = run_mmid("extract-faces a.mp4 -o out").rows
    assert find_nearest_reference(row["path"], extract_reference_crops(0, 1)) == 0
    assert run_mmid("extract-faces a.mp4 -o out --pick single").rows == []


def test_image_formats_give_the_same_crop(any_detector):
    pixels = np.dstack([make_portrait(0)[..., 1]] * 3)
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: rotate by 90 degrees clockwise
    save_image("in/0.png", pixels)
    save_image("in/rotated.JPG", np.rot90(pixels), exif=exif, quality=98)
    save_image("in/depth-16.png", pixels[..., 0].astype(np.uint16) * 257)
    for mode, name in (("L", "gray.pgm"), ("RGBA", "alpha.png"), ("CMYK", "print.tif"), ("RGB", "-é: x.webp")):
        Image.fromarray(pixels).convert(mode).save(f"in/{name}", lossless=True)
    rows = run_mmid("extract-faces in -o out").rows
    assert len(rows) == 7
    assert compute_min_correlation(rows, rows[1]["path"]) > 0.95


def test_large_small_tight_and_edge_faces_are_detected(shared_data):
    save_image("in/large.png", draw_face(np.zeros((1080, 1920, 3), np.uint8), 0, (960, 500), 1400), compress_level=1)
    save_image("in/tight.png", load_orl_faces()[0][0][20:105, 8:84])
    save_image("in/edge.png", draw_face(BACKGROUND, 0, (28, 110), 160))
    save_image("in/small.png", draw_face(np.zeros((2000, 3000, 3), np.uint8), 0, (900, 700), 130), compress_level=1)
    save_image("in/no-face.png", BACKGROUND)
    rows = run_mmid("extract-faces in -o out").rows
    assert [Path(row["source"]).stem for row in rows] == ["edge", "large", "small", "tight"]
    assert compute_min_correlation(rows[1:], extract_reference_crops(0)[0]) > 0.75
    assert read_rows("out/errors.csv") == []


@pytest.mark.parametrize(
    ("file_name", "ffmpeg_options"),
    [
        ("a.ts", "-c:v libx264 -g 100 -output_ts_offset 500"),
        ("a.mpg", "-c:v mpeg1video -r 25 -q:v 2"),
        ("a.wmv", "-q:v 2"),
        ("a.flv", "-q:v 2 -an"),
        ("a.avi", "-c:v mpeg4 -bf 2 -q:v 2"),
        ("a.webm", "-deadline realtime -cpu-used 8 -b:v 1M"),
        ("ntsc.mkv", "-r 30000/1001"),
        ("variable-rate.mkv", "-vf select=lt(t\\,3)*not(mod(n\\,3))+gte(t\\,3) -fps_mode vfr"),
        ("10-bit.mkv", "-pix_fmt yuv420p10le"),
        ("anamorphic.mp4", "-vf scale=240:270,setsar=2"),
        ("interlaced.mp4", "-vf scale=960:540,fps=50,interlace -flags +ildct -preset veryfast"),
    ],
)
def test_video_formats_share_one_timeline(file_name, ffmpeg_options):
    save_video("source.mp4", (make_portrait(0), 5), (make_portrait(1), 3), (make_portrait(0), 2))
    run_ffmpeg("-i source.mp4", ffmpeg_options, file_name)
    write_rows("t.csv", [{"path": file_name, "start": 5.2, "end": 7.9}])
    result = run_mmid("extract-faces t.csv --every 0.9 -o out")
    (reference_path,) = extract_reference_crops(1)
    assert len(result.rows) == 3
    assert all(5.2 <= seconds < 7.9 for seconds in get_source_times(result))
    assert compute_min_correlation(result.rows, reference_path) > 0.8


def test_display_rotation_and_resolution_change_give_upright_crops():
    save_video("sideways.mp4", (np.rot90(make_portrait(0), -1).copy(), 2))
    run_ffmpeg("-display_rotation 90 -i sideways.mp4 -c copy rotated.mp4")
    save_video("source.mp4", (make_portrait(0), 2))
    run_ffmpeg("-i source.mp4 -an small.ts")
    run_ffmpeg("-i source.mp4 -an -vf scale=960:540 -output_ts_offset 2.2 large.ts")
    Path("both.ts").write_bytes(Path("small.ts").read_bytes() + Path("large.ts").read_bytes())
    rows = run_mmid("extract-faces rotated.mp4 both.ts -o out").rows
    assert len(rows) >= 3
    assert compute_min_correlation(rows, extract_reference_crops(0)[0]) > 0.8


def test_readable_parts_are_extracted_and_errors_are_reported():
    noise_frames = np.random.default_rng(0).integers(0, 9, (20, *BACKGROUND.shape), np.uint8)
    save_video("complete.mp4", *((make_portrait(0) // 10 * 9 + noise, 1) for noise in noise_frames))
    run_ffmpeg("-i complete.mp4 -c copy -timecode 01:00:00:00 -movflags +faststart half.mp4")
    run_ffmpeg("-i complete.mp4 half.avi")
    for path in ("half.mp4", "half.avi"):
        os.truncate(path, os.path.getsize(path) // 2)
    save_audio("audio.wav", make_speech())
    run_ffmpeg("-i audio.wav -i", save_image("art.jpg", make_portrait(0)), "-map 0 -map 1 -c:v copy cover-art.mp3")
    Path("corrupt.jpg").write_bytes(Path("art.jpg").read_bytes()[:2000])
    Path("text.png").write_text("hello")
    cases = [
        ({"path": "half.mp4"}, "is truncated"),
        ({"path": "half.avi"}, "is truncated"),
        ({"path": "audio.wav"}, "no video"),
        ({"path": "cover-art.mp3"}, "no video"),
        ({"path": "corrupt.jpg"}, "is a corrupt image"),
        ({"path": "text.png"}, "not an image"),
        ({"path": "missing.mp4"}, "No such file"),
        ({"path": "complete.mp4", "start": 30}, "past the end"),
    ]
    result = run_mmid("extract-faces -o out", write_rows("t.csv", [row for row, _ in cases]), exit_code=3)
    assert get_source_times(result)[:4] == [0, 2, 4, 6]
    for error_row, (_, expected_message) in zip(read_rows("out/errors.csv"), cases, strict=True):
        assert expected_message in error_row["error"]


def test_aligned_crop_is_not_realigned():
    save_video("a.mp4", (make_portrait(0), 2))
    crop_path = Path(run_mmid("extract-faces a.mp4 -o faces").rows[0]["path"])
    assert compute_face_correlation(run_mmid("extract-faces -o out", crop_path).rows[0]["path"], crop_path) > 0.999


def test_combined_detector_requires_both_detections(shared_data):
    upright = make_portrait(0)
    tilted = cv2.warpAffine(upright, cv2.getRotationMatrix2D((240, 110), 35, 1), (480, 270))
    image_paths = save_image("upright.png", upright), save_image("tilted.png", tilted)
    assert len(run_mmid("extract-faces -o out", *image_paths).rows) == 2
    (row,) = run_mmid("extract-faces -o out --detector haar+yunet", *image_paths).rows
    assert row["source"].endswith("upright.png")
