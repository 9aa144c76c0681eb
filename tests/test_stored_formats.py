"""Every release must open and reuse what earlier releases stored. Add to tests/stored; never regenerate it."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.cli import PROJECT_ROOT, run_mmid
from support.files import get_file_stamps, list_visible_files, read_contents
from support.reuse import DECODERS, NETWORK_LOADERS, assert_rows_match, assert_tables_match, forbid_calls
from support.tables import get_column, read_index, read_rows, write_rows

FORMAT_1_DIRECTORY = PROJECT_ROOT / "tests/stored/format-1"
RELEASE_DIRECTORY = PROJECT_ROOT / "tests/stored/086e81b/outputs"
ORIGINAL_DIRECTORY = "/tmp/mmid-stored"  # where generate.py ran; the prefix of the stored absolute paths
COMMANDS = json.loads((RELEASE_DIRECTORY / "commands.json").read_text())
MEDIA_READERS = (*DECODERS, "PIL.Image.open", "subprocess.Popen")
SCORE_TOLERANCE = 0.01  # scores depend on the CPU type and on the decoders' versions


@pytest.fixture
def format_1_outputs():
    shutil.copytree(FORMAT_1_DIRECTORY, ".", dirs_exist_ok=True)


@pytest.fixture
def release_outputs(tmp_path, monkeypatch):
    """Copy the outputs and the embedding cache of release 086e81b. raw/s2.mp4 was deleted after that run."""
    shutil.copytree(RELEASE_DIRECTORY, ".", dirs_exist_ok=True)
    monkeypatch.setenv("MMID_CACHE", str(tmp_path / "cache"))


def rerun_command(directory, *options, **run_options):
    """Repeat the command that wrote `directory`."""
    return run_mmid(COMMANDS[directory], "-o", directory, *options, **run_options)


def read_stored_stdout(name):
    """Return the rows of a table that the release printed, with its absolute paths moved to the working directory."""
    return [
        {column: cell.replace(ORIGINAL_DIRECTORY, os.getcwd()) for column, cell in row.items()}
        for row in read_rows(name)
    ]


def read_cache_keys():
    keys = set()
    for path in Path("cache/embeddings").glob("*.sqlite"):
        with closing(sqlite3.connect(path)) as connection:
            keys |= {(path.name, key) for (key,) in connection.execute("SELECT content FROM embedding")}
    return keys


def test_format_1_crawl_resumes_when_site_lists_no_documents(format_1_outputs, mock_site):
    mock_site.list_documents()
    rows = run_mmid(f"crawl riksdag --base-url {mock_site.url} --delay 0 -o raw").rows
    assert [(row["person"], row["start"], row["name"]) for row in rows] == [
        ("007", "0", "Ledamot Å"),
        ("008", "2", "'=Ö"),
    ]
    assert all(get_column(rows, "sha256"))


def test_format_1_extraction_is_reused_after_video_deletion(format_1_outputs):
    stored_rows = read_rows("voices/index.csv")
    assert "(2 reused)" in run_mmid("vad raw --seconds 0 -o voices").stderr
    assert read_rows("voices/index.csv") == stored_rows


def test_format_1_models_give_stored_predictions(format_1_outputs):
    for model, inputs in (("voice", "voices"), ("signs", "hands.csv")):
        rows = run_mmid("predict --model", model, inputs).rows
        stored_rows = read_rows(f"{model}-predictions.csv")
        assert get_column(rows, "predicted") == get_column(stored_rows, "predicted")
        assert list(map(float, get_column(rows, "confidence"))) == pytest.approx(
            list(map(float, get_column(stored_rows, "confidence"))), abs=SCORE_TOLERANCE
        )
    assert "shares content" in run_mmid("eval voices --model voice", exit_code=1).stderr
    assert get_column(run_mmid("clean voices --overrides overrides.csv -o ok").rows, "person") == ["008"]


@pytest.mark.parametrize("options", ["", "--prune"])
@pytest.mark.parametrize("directory", ["speeches", "faces", "voices"])
def test_rerun_decodes_nothing_and_keeps_files_of_deleted_video(release_outputs, monkeypatch, directory, options):
    stamps = get_file_stamps(directory)
    assert any("s2" in name for name in stamps)
    forbid_calls(monkeypatch, *MEDIA_READERS, *NETWORK_LOADERS)
    rerun_command(directory, options)
    assert get_file_stamps(directory) == stamps
    assert read_contents(directory) == read_contents(RELEASE_DIRECTORY / directory)


def test_identify_rerun_decodes_nothing_and_keeps_turns_of_deleted_video(release_outputs, monkeypatch):
    stamps = get_file_stamps("who")
    # A deleted video is a valid input in a manifest, but not as an argument.
    manifest = write_rows("videos.csv", [{"path": "raw/s0.mp4"}, {"path": "raw/s2.mp4"}])
    forbid_calls(monkeypatch, *MEDIA_READERS, *NETWORK_LOADERS)
    run_mmid("identify --model av --render --device cpu -o who", manifest)
    assert get_file_stamps("who") == stamps
    assert read_contents("who") == read_contents(RELEASE_DIRECTORY / "who")


def test_relabeling_moves_crops_of_deleted_video(release_outputs, monkeypatch):
    crop = next(Path("faces/001/s2").iterdir()).read_bytes()
    rows = read_rows("raw/index.csv")
    write_rows("raw/index.csv", [row | {"person": "009"} if row["speech"] == "s2-0" else row for row in rows])
    forbid_calls(monkeypatch, *MEDIA_READERS, *NETWORK_LOADERS)
    rerun_command("faces", "--prune")
    assert [path.read_bytes() for path in Path("faces/009/s2").iterdir()] == [crop]
    assert not Path("faces/001/s2").exists()


@pytest.mark.parametrize("directory", ["ok", "data", "face", "voice", "av"])
def test_rerun_embeds_nothing_and_gives_stored_tables(release_outputs, monkeypatch, directory):
    stamps, cache_keys = get_file_stamps(directory), read_cache_keys()
    forbid_calls(monkeypatch, *DECODERS, *NETWORK_LOADERS)
    rerun_command(directory)
    assert_tables_match(directory, RELEASE_DIRECTORY / directory, SCORE_TOLERANCE)
    assert list_visible_files(directory).keys() == list_visible_files(RELEASE_DIRECTORY / directory).keys()
    assert get_file_stamps(directory) == stamps
    assert read_cache_keys() == cache_keys


@pytest.mark.parametrize("directory", ["face", "voice", "av"])
def test_retrained_model_has_stored_description(release_outputs, directory):
    rerun_command(directory)
    description, stored_description = (
        json.loads((root / directory / "model.json").read_bytes()) for root in (Path(), RELEASE_DIRECTORY)
    )
    assert list(description) == list(stored_description)
    for key in stored_description.keys() - {"weights_sha256", "kept_epoch"}:  # these two depend on the CPU type
        assert description[key] == stored_description[key], key


def test_export_rerun_gives_stored_files(release_outputs):
    stamps = get_file_stamps("kaldi")
    rerun_command("kaldi")
    assert get_file_stamps("kaldi") == stamps
    assert read_contents("kaldi") == {
        name: content.replace(ORIGINAL_DIRECTORY.encode(), os.getcwdb())
        for name, content in read_contents(RELEASE_DIRECTORY / "kaldi").items()
    }


def test_train_slr_reuses_stored_run(release_outputs, monkeypatch):
    forbid_calls(monkeypatch, "torch.manual_seed", "torch.Tensor.backward")
    rerun_command("signs")
    for name in ("weights.safetensors", "model.json", "history.csv"):
        assert Path("signs", name).read_bytes() == (RELEASE_DIRECTORY / "signs" / name).read_bytes(), name


@pytest.mark.parametrize("directory", ["failed-faces", "failed-voices", "failed-who", "failed-similarity"])
def test_stored_permanent_failures_are_not_new(release_outputs, monkeypatch, directory):
    if directory in ("failed-faces", "failed-voices"):  # the other commands read a failed item again
        forbid_calls(monkeypatch, *MEDIA_READERS, *NETWORK_LOADERS)
    for _ in range(2):  # the second run reads the failure records that the first one rewrote
        rerun_command(directory, exit_code=0)
        assert_tables_match(directory, RELEASE_DIRECTORY / directory, SCORE_TOLERANCE)


def test_new_failure_in_stored_directory_is_reported(release_outputs):
    rows = read_rows("broken/recordings.csv")
    write_rows("broken/recordings.csv", [*rows, rows[0] | {"start": "4", "end": "1"}])
    rerun_command("failed-faces", exit_code=3)


@pytest.mark.parametrize(("model", "inputs"), [("face", "faces"), ("voice", "voices"), ("av", "data")])
def test_models_give_stored_predictions_with_empty_cache(release_outputs, model, inputs):
    shutil.rmtree("cache")
    rows = run_mmid("predict --device cpu --model", model, inputs).rows
    assert_rows_match(rows, read_stored_stdout(f"{model}-predictions.csv"), SCORE_TOLERANCE)


def test_sign_model_gives_stored_predictions(release_outputs):
    rows = run_mmid("predict --device cpu --model signs hands/index.csv").rows
    assert_rows_match(rows, read_stored_stdout("signs-predictions.csv"), SCORE_TOLERANCE)


def test_eval_detects_leakage_from_stored_training_samples(release_outputs):
    training_rows = [row | {"split": "test"} for row in read_index("data") if row["split"] == "train"]
    assert "shares content" in run_mmid("eval --model av", write_rows("leaky.csv", training_rows), exit_code=1).stderr


def test_forget_erases_person_from_stored_directories(release_outputs):
    cache_keys = read_cache_keys()
    rows = run_mmid("forget 002 . --exclude excluded.txt").rows
    assert rows == read_stored_stdout("forget-002.csv")
    assert len(cache_keys - read_cache_keys()) == 14
    for directory in ("speeches", "faces", "voices", "ok", "data", "kaldi", "who"):
        stored_rows = read_rows(RELEASE_DIRECTORY / directory / "index.csv")
        assert read_rows(f"{directory}/index.csv") == [row for row in stored_rows if row["person"] != "002"]
        for name, content in read_contents(directory).items():
            assert "002" not in Path(name).parts and not Path(name).name.startswith("002-")
            assert b"Member 2" not in content, name
    assert "002" not in Path("kaldi/train/spk2utt").read_text().split()
