"""`mmid clean` on real images and audio."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import cleaning as cleaning_benchmark
import mmid
from label_noise import inject_label_noise
from mmid.errors import MmidError
from support.cli import run_mmid
from support.media import make_portrait, run_ffmpeg, save_image
from support.tables import get_column, read_index, read_rows, write_rows

AMBIGUITY_NOTE = "people with no dominant identity"


def list_orl_rows(shared_data, person_count=12):
    """Return ten rows for each person: s01 has rows 0 to 9, s02 has rows 10 to 19, and so on."""
    directories = sorted((shared_data / "faces/orl").iterdir())[:person_count]
    return [
        {"path": path, "person": directory.name} for directory in directories for path in sorted(directory.iterdir())
    ]


def list_voice_paths(shared_data):
    """Return ten paths for each of twelve speakers."""
    directories = sorted((shared_data / "voices/speechocean128").iterdir())[:12]
    return [sorted(directory.iterdir())[:10] for directory in directories]


def set_person(rows, person, **cells):
    return [row | {"person": person, **cells} for row in rows]


def run_clean(rows):
    """Return the command's result, and the rejection reasons by the rows' `tag`."""
    result = run_mmid("clean -o out", write_rows("table.csv", rows))
    return result, {row["tag"]: row["reason"] for row in read_rows("out/rejected.csv")}


def test_handcrafted_features_reject_only_cutaways(pipeline_outputs):
    speech_starts = {row["speech"]: float(row["start"]) for row in read_index(pipeline_outputs / "raw")}
    rejected_rows = read_rows(pipeline_outputs / "ok/rejected.csv")
    assert rejected_rows
    for row in rejected_rows:
        assert 4 <= float(row["source_start"]) - speech_starts[row["speech"]] < 6
        assert row["reason"] == "it is more like 001"
    input_rows = read_index(pipeline_outputs / "faces") + read_index(pipeline_outputs / "voices")
    assert len(rejected_rows) + len(read_index(pipeline_outputs / "ok")) == len(input_rows)


def test_kept_rows_record_method_and_rejections_per_session(pipeline_outputs):
    rejected_sessions = [(row["person"], row["session"]) for row in read_rows(pipeline_outputs / "ok/rejected.csv")]
    for row in read_index(pipeline_outputs / "ok"):
        if row["path"].endswith(".wav"):
            assert (row["cleaned_by"], row["removed"]) == ("consensus with mfcc", "0")
        else:
            assert row["cleaned_by"] == "consensus with hog"
            assert int(row["removed"]) == rejected_sessions.count((row["person"], row["session"]))


@pytest.mark.parametrize("method", ["consensus", "thresholds"])
def test_clean_rejects_impostors_and_misfiled_faces(shared_data, method):
    rows = list_orl_rows(shared_data, 13)[:123]
    for index, person in ((0, "s02"), (25, "s07"), (120, "s04"), (121, "s05"), (122, "s06")):
        rows[index] |= {"person": person, "tag": "wrong"}
    kept_rows = run_mmid("clean -o out --method", method, write_rows("table.csv", rows)).rows
    rejected_rows = read_rows("out/rejected.csv")
    assert get_column(rejected_rows, "tag") == ["wrong"] * 5
    assert all(get_column(rejected_rows, "reason"))
    assert len(kept_rows) == 118
    assert "reason" not in kept_rows[0]


def test_clean_rejects_majority_identity_that_belongs_to_another_person(shared_data):
    rows = list_orl_rows(shared_data)
    run_clean(set_person(rows[20:30:2], "s02", tag="wrong") + rows[21:30:2] + rows[10:13] + rows[30:])
    assert get_column(read_rows("out/rejected.csv"), "tag") == ["wrong"] * 5


def test_clean_reports_and_keeps_duplicate_identities(shared_data):
    rows = list_orl_rows(shared_data)
    result, _ = run_clean(set_person(rows[20:30:2], "alias") + rows[21:30:2] + rows[30:])
    assert re.search("(alias and s03|s03 and alias) may be one person", result.stderr)
    assert len(result.rows) == 100


def test_clean_handles_single_person_and_single_item():
    for image_index in range(3):
        save_image(f"in/ana/{image_index}.png", make_portrait(0, image_index))
    assert len(run_mmid("clean in -o out").rows) == 3
    assert "set all of --person-mean" in run_mmid("clean in -o out --method thresholds", exit_code=1).stderr
    thresholds = "--person-mean 0.999 --item-mean 0 --cluster-below 0 --cluster-gap 1"
    assert "no face left: ana" in run_mmid("clean in -o out --method thresholds", thresholds).stderr
    assert "--method thresholds" in run_mmid("clean in -o out --item-mean 0.5", exit_code=2).stderr
    save_image("in/bo/0.png", make_portrait(1))
    assert get_column(run_mmid("clean in -o out").rows, "similarity")[-1] == ""


def test_report_escapes_ids_names_and_file_names():
    rows = [
        {
            "path": save_image(f"<b>{index}#.png", make_portrait(index // 2, index)),
            "person": f"<i>{index // 2}",
            "name": "<script>alert(1)</script>",
        }
        for index in range(4)
    ]
    run_mmid("clean -o out", write_rows("table.csv", rows))
    html = Path("out/report.html").read_text(encoding="utf-8")
    assert not re.search("<script>alert|<i>|<b>[0-3]", html)
    assert "&lt;script&gt;" in html
    assert html.count("data:image/jpeg") == 4


@pytest.mark.parametrize("person_count", [1, 2])
def test_clean_rejects_impostor_among_few_people(shared_data, person_count):
    rows = list_orl_rows(shared_data, 3)
    result, reasons = run_clean(rows[: 10 * person_count] + set_person(rows[20:22], "s01", tag="impostor"))
    assert (list(reasons), len(result.rows)) == (["impostor"], 10 * person_count)


def test_clean_rejects_person_with_two_equal_identities(shared_data):
    rows = list_orl_rows(shared_data)
    result, reasons = run_clean(set_person(rows[:5] + rows[10:15], "mixed", tag="mixed") + rows[20:])
    assert reasons == {"mixed": "the person's items have no dominant identity"}
    assert len(result.rows) == 100
    assert re.search(f"{AMBIGUITY_NOTE}.*: mixed", result.stderr)


def test_clean_counts_evidence_in_sessions_not_frames(shared_data):
    rows = list_orl_rows(shared_data)
    genuine_rows = [row | {"session": f"day{index}"} for index, row in enumerate(rows[:4])]
    cutaway_rows = set_person(rows[10:20], "s01", session="day9", tag="cutaway")
    result, reasons = run_clean(genuine_rows + cutaway_rows + rows[20:])
    assert (list(reasons), len(result.rows)) == (["cutaway"], 104)


def test_clean_keeps_correctly_labeled_copy_of_exact_duplicates(shared_data):
    rows = list_orl_rows(shared_data)
    copy_path = shutil.copy(rows[0]["path"], "copy.pgm")
    copies = [{"path": copy_path, "person": "s02", "tag": "misfiled"}, {"path": copy_path, "person": "s01"}]
    result, reasons = run_clean(copies + rows)
    assert len(result.rows) == 120
    assert reasons == {"misfiled": "it is more like s01", "": "it is an exact duplicate"}


def test_clean_keeps_channel_mismatch(shared_data):
    rows = []
    for speaker_index, paths in enumerate(list_voice_paths(shared_data)):
        for clip_index, path in enumerate(paths):
            row = {"path": path, "person": path.parent.name, "session": clip_index // 2}
            if speaker_index < 3 and clip_index >= 6:
                row["path"] = Path(f"{speaker_index}-{clip_index}.wav")
                run_ffmpeg("-i", path, "-af highpass=500,lowpass=2500,aecho=1:1:40:0.5", row["path"])
            rows.append(row)
    assert len(run_mmid("clean -o out", write_rows("table.csv", rows)).rows) == 120


def test_voices_resolve_ambiguous_face_identity(shared_data):
    face_rows = list_orl_rows(shared_data)
    voice_paths = [path for paths in list_voice_paths(shared_data) for path in paths]
    rows = []
    # Half of the faces of s01 are an impostor's, but only two of its speeches have the impostor's voice.
    for index in [*range(5), *range(10, 15), *range(20, 120)]:
        person = "s01" if index < 20 else face_rows[index]["person"]
        cells = {"person": person, "speech": index, "tag": "impostor" if 10 <= index < 15 else ""}
        rows.append({"path": face_rows[index]["path"], **cells})
        if not 12 <= index < 15:
            rows.append({"path": voice_paths[index], **cells})
    faces_only_result, _ = run_clean([row for row in rows if row["path"].suffix == ".pgm"])
    assert AMBIGUITY_NOTE in faces_only_result.stderr
    result, reasons = run_clean(rows)
    assert (list(reasons), len(result.rows)) == (["impostor"], 210)


def test_overrides_keep_reject_and_relabel(shared_data):
    rows = list_orl_rows(shared_data)
    rows[0]["person"] = rows[30]["person"] = "s02"
    overrides = [
        {"Path": rows[0]["path"], "Decision": "Keep", "Person": "s01"},
        {"Path": rows[30]["path"], "Decision": "keep"},
        {"Path": rows[50]["path"], "Decision": "reject "},
        {"Path": "missing.jpg", "Decision": "reject"},
    ]
    result = run_mmid("clean -o out", write_rows("table.csv", rows), "--overrides", write_rows("o.csv", overrides))
    assert (result.rows[0]["person"], result.rows[30]["person"], len(result.rows)) == ("s01", "s02", 119)
    assert get_column(read_rows("out/rejected.csv"), "reason") == ["the overrides reject it"]
    assert "match no item of this input: 1" in result.stderr


@pytest.mark.parametrize(
    ("csv_rows", "expected_message"),
    [("a.jpg,maybe", "keep or reject"), ("a.jpg,keep\na.jpg,reject", "conflicting decisions"), (",keep", "needs")],
)
def test_invalid_overrides_are_an_error(csv_rows, expected_message):
    write_rows("table.csv", [{"path": "a.jpg", "person": "ana"}])
    Path("overrides.csv").write_text(f"path,decision\n{csv_rows}\n")
    assert expected_message in run_mmid("clean table.csv -o out --overrides overrides.csv", exit_code=1).stderr


@pytest.mark.parametrize("decision", ["keep", "reject"])
def test_override_id_without_leading_zeros_is_an_error(pipeline_outputs, decision):
    rows = read_index(pipeline_outputs / "faces")[:4]
    override = {"path": rows[0]["path"], "decision": decision, "person": rows[0]["person"].lstrip("0")}
    with pytest.raises(MmidError, match="leading zeros"):
        mmid.clean(write_rows("table.csv", rows), "ok", overrides=write_rows("overrides.csv", [override]), jobs=1)


def test_rejection_under_another_label_is_reported_as_unmatched(pipeline_outputs):
    rows = read_index(pipeline_outputs / "faces")[:4]
    write_rows("overrides.csv", [{"path": rows[0]["path"], "decision": "reject", "person": "someone"}])
    notes = mmid.clean(write_rows("table.csv", rows), "ok", overrides="overrides.csv", jobs=1).notes
    assert "overrides that match no item of this input: 1" in notes


@pytest.mark.slow
def test_clean_finds_injected_label_noise(shared_data, tmp_path):
    for modality in cleaning_benchmark.CORPORA:
        corpus = cleaning_benchmark.load_corpus(modality)
        samples = [inject_label_noise(corpus.labels, 0.2, seed) for seed in cleaning_benchmark.SEEDS]
        is_rejected = np.concatenate(
            [
                cleaning_benchmark.run_clean(corpus.paths[sample.item_indices], sample.labels, tmp_path)
                for sample in samples
            ]
        )
        is_mislabeled = np.concatenate([sample.is_mislabeled for sample in samples])
        assert 1 - is_rejected[is_mislabeled].mean() <= 0.01
        assert is_rejected[~is_mislabeled].mean() <= 0.015
