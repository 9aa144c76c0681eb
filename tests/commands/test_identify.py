"""`mmid identify`: speaker turns, their output formats, failures and reruns."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest

import mmid
from mmid.commands.identify import compute_settings_key, compute_work_key
from mmid.embedding.recording_embedder import RecordingEmbedder
from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.models.registry import resolve_model
from mock_parliament import make_session
from support.cli import list_imported_packages, run_mmid
from support.files import read_contents
from support.media import make_portrait, run_ffmpeg, save_image
from support.tables import get_column, read_index, read_rows, write_rows

FIRST_SPEAKER, SECOND_SPEAKER = "0796312429425", "0271338654822"
SAMPLING_STEP_SECONDS = 0.1


def compute_labeled_fraction(turns, person, start, end):
    """Return the fraction of the turns' time in [start, end) that is labeled `person`. Turns must cover over half."""
    times = np.arange(start, end, SAMPLING_STEP_SECONDS)
    labels = [turn["person"] for time in times for turn in turns if float(turn["start"]) <= time < float(turn["end"])]
    assert len(labels) * SAMPLING_STEP_SECONDS > (end - start) / 2
    return labels.count(person) / len(labels)


def read_caption_area(video_path):
    """Return the gray levels of the bottom 40 rows of the frame at 3 s."""
    run_ffmpeg(
        "-ss 3 -i", Path(f"file:{video_path}"), "-frames:v 1 -vf crop=iw:40:0:ih-40 -f rawvideo -pix_fmt gray raw"
    )
    return np.fromfile("raw", np.uint8).astype(int)


@pytest.fixture(scope="module")
def unseen_speeches(tmp_path_factory):
    """The manifest rows of a session that no model of `pipeline_outputs` was trained on."""
    directory = tmp_path_factory.mktemp("session")
    return [row | {"path": directory / row["path"]} for row in make_session(directory, 9, 4)]


@pytest.fixture
def session_video(pipeline_outputs):
    return min((pipeline_outputs / "raw").glob("*.mp4"))


@pytest.fixture
def speech_manifest(pipeline_outputs):
    return write_rows("t.csv", [next(row for row in read_index(pipeline_outputs / "raw") if row["person"] == "002")])


# Only the face model is misled by cutaways, and its HOG features are weak.
@pytest.mark.parametrize(("model", "min_fraction"), [("av", 0.9), ("voice", 0.9), ("face", 0.4)])
def test_identify_labels_speakers_of_unseen_session(pipeline_outputs, unseen_speeches, model, min_fraction):
    turns = run_mmid("identify -o who --model", pipeline_outputs / model, unseen_speeches[0]["path"]).rows
    for speech in unseen_speeches:
        fraction = compute_labeled_fraction(turns, speech["person"], float(speech["start"]), float(speech["end"]))
        assert fraction > min_fraction


def test_identify_output_formats_agree_and_are_reused(pipeline_outputs, session_video):
    video_path = Path(shutil.copy(session_video, "a b's [1].mp4"))
    command = ["identify -o who --render --model", pipeline_outputs / "av", video_path]
    result = run_mmid(*command)

    rttm_fields = [line.split() for line in Path("who/speech.rttm").read_text().splitlines()]
    expected_turns = [(row["person"], float(row["start"])) for row in result.rows]
    assert [(fields[7], float(fields[3])) for fields in rttm_fields] == expected_turns
    (captions_path,) = Path("who").glob("*.vtt")
    with av.open(str(captions_path)) as container:
        cues = [(bytes(cue).decode(), cue.pts / 1000) for cue in container.demux() if cue.size]
    assert cues == [(row["name"], float(row["start"])) for row in result.rows]
    (rendered_path,) = Path("who").glob("*.mp4")
    assert (abs(read_caption_area(video_path) - read_caption_area(rendered_path)) > 60).sum() > 200

    clips = run_mmid("vad -o voices", stdin=result.stdout).rows
    assert set(get_column(clips, "person")) == {"001", "002", "003", "004"}

    first_contents = read_contents("who")
    assert not list_imported_packages(*command) & {"av", "cv2", "onnxruntime"}
    assert read_contents("who") == first_contents

    Path("excluded.txt").write_text("002")
    turns = run_mmid(*command, "--exclude excluded.txt").rows
    assert set(get_column(turns, "person")) == {"001", "unknown", "003", "004"}


def test_identify_reports_unusable_recordings_and_continues(pipeline_outputs, session_video):
    run_ffmpeg("-i", session_video, "-an -c copy mute.mp4")
    run_ffmpeg("-i", session_video, "-vn audio.wav")
    Path("junk.mp4").write_text("junk")
    save_image("a.png", make_portrait(0))
    result = run_mmid("identify mute.mp4 junk.mp4 audio.wav a.png -o who --model", pipeline_outputs / "av", exit_code=3)
    assert {Path(row["path"]).name for row in result.rows} == {"audio.wav"}
    errors = get_column(read_rows("who/errors.csv"), "error")
    assert [error[:12] for error in errors] == ["has no audio", "is not reada", "is an image;"]

    turns = run_mmid("identify mute.mp4 -o seen --model", pipeline_outputs / "face").rows
    assert len(set(get_column(turns, "person")) - {"unknown"}) == 4


def test_identify_retries_after_transient_error(pipeline_outputs, speech_manifest, monkeypatch):
    def raise_transient_error(*_):
        raise ItemError("cannot be read: Input/output error", code="unreadable", is_permanent=False)

    with monkeypatch.context() as patch:
        patch.setattr(RecordingEmbedder, "_embed_chunk", raise_transient_error)
        assert mmid.identify(speech_manifest, "who", model=pipeline_outputs / "voice", jobs=1).failures
    result = mmid.identify(speech_manifest, "who", model=pipeline_outputs / "voice", jobs=1)
    assert result.table.rows
    assert not result.failures


def test_stored_turns_keep_their_json_keys(pipeline_outputs, speech_manifest):
    mmid.identify(speech_manifest, "who", model=pipeline_outputs / "voice", jobs=1)
    with closing(sqlite3.connect("who/.mmid/ledger.sqlite")) as connection:
        ((stored_json,),) = connection.execute("SELECT value FROM entry WHERE section = 'work'")
    stored_result = json.loads(stored_json)
    assert list(stored_result) == ["turns", "problem"]
    assert list(stored_result["turns"][0]) == ["start", "end", "person", "margin"]


def test_work_keys_match_stored_format():
    settings_key = compute_settings_key("0" * 64, resolve_model("detect", "haar"), resolve_model("vad", "energy"))
    assert settings_key == "942e32c45bfe1327fea4730e75feb08f"
    assert compute_work_key("abc", Interval(0.0, math.inf), settings_key) == "916030e6c98d321759af59742bda1977"
    assert compute_work_key("abc", Interval(1.5, 20.0), settings_key) == "87510b8addb1c39b124bc0dd2bf256d7"


def test_identify_labels_real_debate_and_rejects_impostors(shared_data):
    debate_path = shared_data / "video/riksdag/debate.mp4"
    enrollment_speeches = [
        {"path": debate_path, "person": FIRST_SPEAKER, "start": 0, "end": 15},
        {"path": debate_path, "person": SECOND_SPEAKER, "start": 100, "end": 180},
    ]
    write_rows("speeches.csv", enrollment_speeches)
    run_mmid("extract-faces speeches.csv -o faces")
    run_mmid("vad speeches.csv -o voices")
    run_mmid("derive faces voices --per-class 4 --split-by item --ratios 75/25/0 -o data")
    run_mmid("train-face data -o face")
    run_mmid("train-voice data -o voice")
    run_mmid("fuse data --face face --voice voice -o av")
    impostor_paths = sorted((shared_data / "video/grid").iterdir())[:4]
    for model in ("av", "voice", "face"):
        turns = run_mmid("identify -o who --model", model, debate_path, *impostor_paths).rows
        debate_turns = [turn for turn in turns if turn["path"] == str(debate_path)]
        assert compute_labeled_fraction(debate_turns, FIRST_SPEAKER, 15, 18.8) == 1  # the speaker changes at 19 s
        assert compute_labeled_fraction(debate_turns, SECOND_SPEAKER, 50, 100) == 1
        assert {turn["person"] for turn in turns if turn not in debate_turns} == {"unknown"}
        if model != "face":  # the camera shows the chamber in this interval
            assert compute_labeled_fraction(debate_turns, SECOND_SPEAKER, 44, 48) == 1
