"""Run the main pipeline with release 086e81b, taken from git history, and compare the working tree against it."""

import csv
import io
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from mock_parliament import make_parliament
from support.cli import MMID_COMMAND, PROJECT_ROOT, run_mmid
from support.files import get_file_stamps, list_visible_files
from support.reuse import DECODERS, NETWORK_LOADERS, assert_rows_match, assert_tables_match, forbid_calls

pytestmark = pytest.mark.slow

RELEASE = "086e81b"
SCORE_TOLERANCE = 2e-3  # equivalent networks may round differently, and some scores have three decimals
EXACT_SUFFIXES = (".jpg", ".wav", ".rttm", ".vtt")
FINETUNING_OPTIONS = "--unfreeze 1 --epochs 1 --batch 2"


@pytest.fixture(scope="module")
def run_release(tmp_path_factory):
    """A function that runs a command of the release in the working directory, and returns its rows."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=PROJECT_ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"commit {RELEASE} is not in this checkout's git history")
    checkout_directory = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(checkout_directory, filter="data")

    def run_command(command):
        environment = os.environ | {"PYTHONPATH": str(checkout_directory / "src")}
        process = subprocess.run(
            [*MMID_COMMAND, *command.split()], env=environment, capture_output=True, encoding="utf-8", check=False
        )
        if missing_module := re.search(r"No module named '(?!mmid)(.*?)'", process.stderr):
            pytest.skip(f"release {RELEASE} requires {missing_module[1]}, which is not installed")
        assert process.returncode == 0, process.stderr
        return list(csv.DictReader(io.StringIO(process.stdout, newline="")))

    return run_command


def list_pipeline_commands(derive_options, video_name):
    return [
        "extract-faces ../raw -o faces",
        "vad ../raw -o voices",
        "clean faces voices -o ok",
        f"derive ok {derive_options} -o data",
        "train-face data -o face",
        "train-voice data -o voice",
        "fuse data --face face --voice voice -o av",
        "eval data --model face --model voice --model av -o report",
        f"identify ../raw/{video_name} --model av -o who",
    ]


def compare_with_release(run_release, commands, model_names, monkeypatch):
    """Assert that the working tree reproduces the release's outputs from scratch, and reuses them without work."""
    root = Path.cwd()
    prediction_commands = [f"predict data --model {name}" for name in model_names]

    def use_directory(name, cache_name):
        (root / name).mkdir(exist_ok=True)
        monkeypatch.chdir(root / name)
        monkeypatch.setenv("MMID_CACHE", str(root / cache_name))

    use_directory("release", "release-cache")
    for command in commands:
        run_release(command)
    release_predictions = [run_release(command) for command in prediction_commands]
    shutil.copytree(root / "release", root / "expected")

    use_directory("current", "current-cache")
    for command in commands:
        run_mmid(command)
    assert_tables_match(root / "current", root / "expected", SCORE_TOLERANCE)
    current_files, expected_files = list_visible_files(root / "current"), list_visible_files(root / "expected")
    assert current_files.keys() == expected_files.keys()
    for name, expected_path in expected_files.items():
        if expected_path.suffix in EXACT_SUFFIXES:
            assert current_files[name].read_bytes() == expected_path.read_bytes(), name

    use_directory("release", "empty-cache")
    for command, expected_rows in zip(prediction_commands, release_predictions, strict=True):
        assert_rows_match(run_mmid(command).rows, expected_rows, SCORE_TOLERANCE, command)

    use_directory("release", "release-cache")
    stamps = get_file_stamps(".")
    forbid_calls(monkeypatch, *DECODERS, *NETWORK_LOADERS)
    for command in commands:
        run_mmid(command)
    assert get_file_stamps(".") == stamps
    assert_tables_match(root / "release", root / "expected")


def test_mock_parliament_matches_release(run_release, monkeypatch):
    make_parliament(Path("raw"), member_count=4, session_count=5)
    commands = list_pipeline_commands("--per-class 10", "2026-05-04.mp4")
    compare_with_release(run_release, commands, ["face", "voice", "av"], monkeypatch)


def test_real_debate_with_finetuning_matches_release(run_release, shared_data, monkeypatch):
    shutil.copytree(shared_data / "video/riksdag", "raw")
    commands = [
        *list_pipeline_commands("--per-class 5 --split-by item", "debate.mp4"),
        f"train-face data {FINETUNING_OPTIONS} -o finetuned-face",
        f"train-voice data {FINETUNING_OPTIONS} -o finetuned-voice",
    ]
    compare_with_release(
        run_release, commands, ["face", "voice", "av", "finetuned-face", "finetuned-voice"], monkeypatch
    )
