import os
from pathlib import Path

import pytest

from mmid.manifest.inputs import read_inputs
from support.cli import run_mmid
from support.files import list_visible_files
from support.media import make_silence, save_audio
from support.tables import get_column, read_rows, write_rows

SPLIT_COMMAND = "split t.csv -o out"


@pytest.fixture
def audio_file():
    return save_audio("a.wav", make_silence(5))


def test_unsafe_ids_stay_distinct_and_inside_output_directory(audio_file):
    people = ["1e5", "ana", "Ana", "../../up", "/root", "a/b", "a_b", "..", "CON", "index.csv", "x" * 400, "-rf"]
    write_rows("t.csv", [{"path": "a.wav", "person": person, "session": "..", "end": 1} for person in people])
    run_mmid(SPLIT_COMMAND)
    rows = run_mmid("split out -o again").rows
    assert get_column(rows, "person") == [*people[:-1], "'-rf"]
    directories = {name.split("/")[0].lower() for name in list_visible_files("out") if name.endswith(".wav")}
    assert len(directories) == len(people)
    assert sorted(os.listdir()) == ["a.wav", "again", "out", "t.csv"]


def test_formulas_are_escaped_once_and_extra_columns_pass_through(audio_file):
    write_rows("t.csv", [{"path": "a.wav", "end": 1, "text": "=1+1", "Party Name": 'a "b",\nc'}])
    run_mmid("split -o again", stdin=run_mmid(SPLIT_COMMAND).stdout)
    (row,) = read_rows("again/index.csv")
    assert (row["text"], row["Party Name"]) == ("'=1+1", 'a "b",\nc')


def test_directory_layout_gives_labels():
    for name in ("train/ana/mon/1.WAV", "test/bo/2.wav", "Val/cy/3.wav", ".hidden/x/4.wav", "Val/cy/._3.wav"):
        save_audio(Path("in", name), make_silence(1))
    Path("in/.DS_Store").touch()
    Path("in/Val/cy/notes.pdf").touch()
    result = run_mmid("split in -o out")
    assert [(row["person"], row["session"], row["split"]) for row in result.rows] == [
        ("cy", "", "val"),
        ("bo", "", "test"),
        ("ana", "mon", "train"),
    ]
    assert "notes.pdf" in result.stderr
    save_audio("in/dan/5.wav", make_silence(1))
    assert "such as dan" in run_mmid("split in -o out", exit_code=1).stderr


def test_val_and_dev_are_people_without_train_directory():
    for name in ("Dev/2020/1.wav", "Val/2021/2.wav"):
        save_audio(Path("in", name), make_silence(1))
    assert get_column(run_mmid("split in -o out").rows, "person") == ["Dev", "Val"]


def test_paths_are_relative_on_disk_and_absolute_on_stdout(audio_file):
    (row,) = run_mmid("split a.wav -o out").rows
    assert Path(row["path"]).is_absolute()
    (stored_row,) = read_rows("out/index.csv")
    assert (stored_row["path"], stored_row["source"]) == ("(unlabelled)/a.wav", "../a.wav")


def test_exclude_file_drops_listed_people(audio_file):
    write_rows("t.csv", [{"path": "a.wav", "person": person} for person in ("00293", "NA")])
    Path("excluded.txt").write_text("\ufeff00293\r\n", encoding="utf-8")
    assert get_column(run_mmid(SPLIT_COMMAND, MMID_EXCLUDE="excluded.txt").rows, "person") == ["NA"]
    assert "absent.txt" in run_mmid(SPLIT_COMMAND, "--exclude absent.txt", exit_code=1).stderr


def test_row_indices_are_unique_across_inputs(audio_file):
    table_path = write_rows("t.csv", [{"path": "a.wav", "person": person} for person in "ab"])
    save_audio("in/c/1.wav", make_silence(1))
    manifest = read_inputs([table_path, "in", "a.wav", table_path]).manifest
    assert [segment.row_index for segment in manifest.segments] == list(range(6))
