"""End-to-end tests on the shared datasets, with the pretrained models."""

from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest

import accuracy
from support.cli import run_mmid
from support.tables import get_column, read_rows, write_rows

FIRST_SPEAKER, SECOND_SPEAKER = "0796312429425", "0271338654822"


def test_main_pipeline_on_real_debate(shared_data):
    debate = shared_data / "video/riksdag"
    face_rows = run_mmid("extract-faces -o faces", debate).rows
    face_counts = Counter(get_column(face_rows, "person"))
    assert face_counts[FIRST_SPEAKER] >= 9
    assert face_counts[SECOND_SPEAKER] >= 60
    for row in face_rows:  # a wide shot lies between the two close-ups
        seconds = float(row["source_start"])
        assert seconds < 21 if row["person"] == FIRST_SPEAKER else seconds > 47.9
    run_mmid("vad -o voices", debate)
    cleaned_manifest = run_mmid("clean faces voices -o ok").stdout
    assert get_column(read_rows("ok/rejected.csv"), "modality").count("face") == 0
    assert len(read_rows("ok/rejected.csv")) <= 1  # a clip in which the chair speaks
    assert "--split-by" in run_mmid("derive --per-class 5 -o data", stdin=cleaned_manifest, exit_code=1).stderr
    run_mmid("derive --per-class 5 --split-by item -o data", stdin=cleaned_manifest)
    run_mmid("train-face data -o face")
    run_mmid("train-voice data -o voice")
    run_mmid("fuse data --face face --voice voice -o av")
    (metrics,) = run_mmid("eval data --model av -o report").rows
    assert (metrics["n"], float(metrics["accuracy"])) == ("2", 1)


def test_extraction_commands_read_mpeg1_videos(shared_data):
    videos = sorted((shared_data / "video/grid").iterdir())
    manifest = write_rows("videos.csv", [{"path": path, "start": 0.7} for path in videos])
    for command, directory in (("extract-faces", "faces"), ("vad --seconds 0", "voices"), ("split", "speeches")):
        rows = run_mmid(command, manifest, "-o", directory).rows
        assert set(get_column(rows, "source")) == set(map(str, videos))


# Five seeds test about 1,300 items, so their mean has a sampling error of about 0.2 points. Fifty need no tolerance.
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"seed_count": 5, "fused_seed_count": 1, "max_file_count": 10}, 0.004),
        pytest.param({"seed_count": 50}, 0, marks=pytest.mark.slow),
    ],
)
def test_accuracy_meets_targets(shared_data, options, tolerance):
    scores = accuracy.measure_scores(Path.cwd(), **options)
    for name, target in accuracy.TARGETS.items():
        is_single_modality = name.startswith(("faces", "voices"))
        assert fmean(scores[name]) >= (target - tolerance if is_single_modality else target), name


def test_train_face_handles_class_imbalance(shared_data):
    face_rows = run_mmid("extract-faces -o faces", shared_data / "video/riksdag").rows
    minority_rows = [row for row in face_rows if row["person"] == FIRST_SPEAKER]
    majority_rows = [row for row in face_rows if row["person"] == SECOND_SPEAKER]
    run_mmid("train-face -o model", write_rows("train.csv", minority_rows[:2] + majority_rows[:30]))
    rows = run_mmid("predict --model model", write_rows("test.csv", minority_rows[2:] + majority_rows[30:])).rows
    assert fmean(row["predicted"] == row["person"] for row in rows) > 0.95
