"""Each export format is loaded by the tool that it is for."""

import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

from support.cli import run_mmid
from support.files import read_contents
from support.tables import read_index, write_rows


@pytest.mark.parametrize("export_format", ["kaldi", "lhotse"])
def test_lhotse_loads_exported_segments(pipeline_outputs, export_format):
    import lhotse
    from lhotse.kaldi import load_kaldi_data_dir

    people = ["a b|$(x)", "a", "a-b", "Ă"]
    rows = [row | {"person": person} for row, person in zip(read_index(pipeline_outputs / "raw"), people, strict=False)]
    exported_rows = run_mmid("export -o out --format", export_format, write_rows("t.csv", rows)).rows
    if export_format == "kaldi":
        recordings, supervisions, _ = load_kaldi_data_dir("out", 16000)
        pairs = [line.split() for line in Path("out/utt2spk").read_text().splitlines()]
        assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])
    else:
        recordings = lhotse.load_manifest("out/recordings.jsonl.gz")
        supervisions = lhotse.load_manifest("out/supervisions.jsonl.gz")
        assert {supervision.speaker for supervision in supervisions} == set(people)
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    assert len({supervision.speaker for supervision in supervisions}) == 4
    for row, exported_row in zip(rows, exported_rows, strict=True):
        expected_duration = float(row["end"]) - float(row["start"])
        assert recordings[Path(exported_row["path"]).stem].duration == pytest.approx(expected_duration, abs=0.01)
    expected_contents = read_contents("out")
    run_mmid("export t.csv -o out --format", export_format)
    assert read_contents("out") == expected_contents


def test_webdataset_loads_pairs(pipeline_outputs):
    import webdataset

    rows = run_mmid("export -o out --format webdataset", pipeline_outputs / "data").rows
    samples = list(webdataset.WebDataset("out/train/shard-000000.tar", shardshuffle=False).decode("rgb8"))
    assert len(samples) == 24
    for sample in samples:
        assert sample["jpg"].shape == (160, 160, 3)
        assert len(soundfile.read(io.BytesIO(sample["wav"]))[0]) == 48_000
        assert sample["cls"] == int(sample["json"]["person"]) - 1
    assert len(rows) == 80


def test_trials_are_balanced_correct_and_cross_session(pipeline_outputs):
    rows = run_mmid("export -o out --format trials", pipeline_outputs / "data").rows
    row_by_path = {row["path"]: row for row in rows}
    trials = [line.split() for line in Path("out/train/trials-voice.txt").read_text().splitlines()]
    assert np.mean([int(label) for label, _, _ in trials]) == pytest.approx(0.5, abs=0.05)
    for label, *paths in trials:
        enrollment, test = (row_by_path[str(Path("out", path).resolve())] for path in paths)
        assert (enrollment["person"] == test["person"]) == (label == "1")
        assert label == "0" or enrollment["session"] != test["session"]


def test_kaldi_export_of_faces_exits_1(pipeline_outputs):
    assert "holds voices" in run_mmid("export -o out --format kaldi", pipeline_outputs / "faces", exit_code=1).stderr
