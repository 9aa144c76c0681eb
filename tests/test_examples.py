import runpy
import sys
from pathlib import Path

import pytest

from support.cli import PROJECT_ROOT, split_arguments
from support.media import make_portrait, make_speech, save_audio, save_image
from support.tables import get_column, read_rows


@pytest.fixture
def run_example(monkeypatch, capsys):
    """A function that runs a script of examples/ as __main__ in this process, and returns its stdout."""

    def run_script(name, *parts):
        script = str(PROJECT_ROOT / "examples" / name)
        monkeypatch.setattr(sys, "argv", [script, *split_arguments(parts)])
        runpy.run_path(script, run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_thesis_grid_skips_experiments_that_cannot_run(run_example, pipeline_outputs):
    options = "-o grid --sizes 10 500 --faces facenet hog --voices mfcc"
    markdown_table = run_example("thesis_grid.py", pipeline_outputs / "ok", options)
    rows = [line.strip("| ").split(" | ") for line in markdown_table.splitlines()[2:]]
    assert [(cells[1], cells[2][:7]) for cells in rows] == [
        ("facenet", "not run"),
        ("hog", "8"),
        ("mfcc", "8"),
        ("face-hog + voice-mfcc", "8"),
        ("all", "not run"),
    ]
    assert Path("grid/10/comparison/comparison.csv").exists()


def test_vidtimit_splits_by_session(run_example):
    sentences = ["sa1", "sa2", "si1", "si2", "si3", "sx10", "sx20", "sx30", "sx40", "sx50"]
    for person_index in range(2):
        directory = Path(f"corpus/p{person_index}")
        for index, sentence in enumerate(sentences):
            save_audio(directory / f"audio/{sentence}.wav", make_speech(person_index)[index * 4000 :][:32_000])
            save_image(directory / f"video/{sentence}/001", make_portrait(person_index, index), format="JPEG")
    assert "robust 100.00%" in run_example("vidtimit.py", "corpus -o check")
    assert set(get_column(read_rows("check/report/predictions.csv"), "pair")) == {"sx40", "sx50"}
