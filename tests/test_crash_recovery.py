"""Every command recovers from a kill, a full disk and a corrupt cache."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.cli import run_mmid, split_arguments, start_mmid_process
from support.files import read_contents
from support.media import make_portrait, save_image
from support.signs import save_sign_dataset
from support.tables import read_index, write_rows

COMMAND_LINES = {
    "split": "split small.csv",
    "extract-faces": "extract-faces small.csv",
    "vad": "vad small.csv",
    "similarity": "similarity {root}/faces",
    "clean": "clean {root}/faces {root}/voices",
    "derive": "derive {root}/ok",
    "train-face": "train-face {root}/data",
    "train-voice": "train-voice {root}/data",
    "fuse": "fuse {root}/data --face {root}/face --voice {root}/voice",
    "eval": "eval {root}/data --model {root}/av",
    "predict": "predict {root}/data --model {root}/av",
    "identify": "identify small.csv --model {root}/face",
    "export": "export {root}/data --format webdataset",
    "crawl": "crawl riksdag --base-url {site_url} --delay 0",
    "train-slr": "train-slr signs --recipe paper --size 24 --epochs 12 --lr 0.001 --batch 8 -j 1",
}

# Runs mmid, and kills it just before it moves its Nth visible file into `out`. N is the first argument.
KILLED_RUN_SCRIPT = """
import itertools, os, signal, sys
from mmid.cli.app import main

fatal_number, numbers, prefix = int(sys.argv.pop(1)), itertools.count(1), os.path.realpath("out") + os.sep

def kill_before_rename(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith(prefix) and ".mmid" not in str(arguments[1]):
        if next(numbers) == fatal_number:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_before_rename)
main()
"""


@pytest.fixture
def command_line(request, pipeline_outputs, mock_site, sample_videos):
    write_rows("small.csv", read_index(pipeline_outputs / "raw")[:4])
    for index, video in enumerate(sample_videos):
        mock_site.add_debate(f"D{index}", "2026-05-05", video=video)
    if request.param == "train-slr":
        save_sign_dataset(Path("signs"))
    return COMMAND_LINES[request.param].format(root=pipeline_outputs, site_url=mock_site.url)


def start_and_wait_for_lock(command_line, output_directory):
    process = start_mmid_process(command_line, "-q -o", output_directory, stdout=subprocess.DEVNULL)
    while not Path(output_directory, ".mmid").exists() and process.poll() is None:
        time.sleep(0.002)
    return process


def assert_recovers(command_line, expected_contents):
    """Check that the killed run left only complete files in `out`, and that a rerun adds the others."""
    assert read_contents("out").items() <= expected_contents.items()
    run_mmid(command_line, "-o out")
    assert read_contents("out") == expected_contents


@pytest.mark.parametrize("command_line", COMMAND_LINES, indirect=True)
def test_kill_while_publishing_leaves_no_partial_file_and_rerun_completes(command_line):
    run_mmid(command_line, "-o uninterrupted")
    expected_contents = read_contents("uninterrupted")
    file_number = random.Random(command_line.split()[0]).randint(1, len(expected_contents))
    arguments = split_arguments([file_number, command_line, "-q -o out"])
    assert subprocess.run([sys.executable, "-c", KILLED_RUN_SCRIPT, *arguments]).returncode == -signal.SIGKILL
    assert_recovers(command_line, expected_contents)


@pytest.mark.slow
@pytest.mark.parametrize("command_line", COMMAND_LINES, indirect=True)
def test_kill_at_any_time_leaves_no_partial_file_and_rerun_completes(command_line):
    process = start_and_wait_for_lock(command_line, "uninterrupted")
    start_time = time.monotonic()
    assert process.wait() == 0
    run_seconds = time.monotonic() - start_time
    expected_contents = read_contents("uninterrupted")
    rng = random.Random(command_line.split()[0])
    for _ in range(20):
        shutil.rmtree("out", ignore_errors=True)
        process = start_and_wait_for_lock(command_line, "out")
        time.sleep(run_seconds * rng.random() ** 0.5)  # most files are written late
        process.kill()
        process.wait()
        assert_recovers(command_line, expected_contents)


@pytest.mark.parametrize("command_line", ["split", "vad", "similarity", "export"], indirect=True)
def test_full_disk_gives_one_message_and_rerun_completes(command_line):
    process = start_mmid_process(
        command_line,
        "-o out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    stderr = process.communicate()[1]
    assert (process.returncode, len(stderr.splitlines())) == (1, 1), stderr
    run_mmid(command_line, "-o out")
    run_mmid(command_line, "-o uninterrupted")
    assert read_contents("out") == read_contents("uninterrupted")


@pytest.mark.parametrize("position", ["start", "middle", "end"])
def test_corrupt_embedding_cache_is_rebuilt(pipeline_outputs, monkeypatch, position):
    monkeypatch.setenv("MMID_CACHE", "cache")
    expected_rows = run_mmid("similarity -o out", pipeline_outputs / "faces").rows
    (cache_path,) = Path("cache/embeddings").iterdir()
    data = cache_path.read_bytes()
    offset = {"start": 0, "middle": len(data) // 2 + 2000, "end": len(data) // 3}[position]
    cache_path.write_bytes(data[:offset] + (b"" if position == "end" else b"\x3f" * 9000 + data[offset + 9000 :]))
    assert run_mmid("similarity -o out", pipeline_outputs / "faces").rows == expected_rows


def test_truncated_detector_graph_is_rebuilt(shared_data, monkeypatch):
    monkeypatch.setenv("MMID_CACHE", "cache")
    run_mmid("extract-faces -o first", save_image("a.png", make_portrait(0)))
    os.truncate(next(Path("cache/models").glob("*.onnx")), 1000)
    assert run_mmid("extract-faces a.png -o second").rows
