import hashlib
import re
import shutil
import sqlite3
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

import mmid
from support.cli import run_mmid
from support.files import read_contents
from support.tables import get_column, read_index, read_rows, write_rows


@pytest.fixture(autouse=True)
def _private_cache(monkeypatch):
    monkeypatch.setenv("MMID_CACHE", "cache")


def read_cache_keys():
    databases = Path("cache/embeddings").glob("*.sqlite")
    return {key for path in databases for (key,) in sqlite3.connect(path).execute("SELECT content FROM embedding")}


def hash_bytes(data):
    return hashlib.sha256(data).hexdigest()[:32]


def find_speech(pipeline_outputs, person):
    return next(row for row in read_index(pipeline_outputs / "raw") if row["person"] == person)


@pytest.fixture
def person_media_paths(pipeline_outputs):
    """Run the commands into the directory `p`, and return the crops and clips of person 002."""
    speech = find_speech(pipeline_outputs, "002")
    # One speech is first mislabelled, and its crops stay under that label until they are pruned.
    mmid.extract_faces(write_rows("t.csv", [speech | {"person": "003"}]), "p/faces")
    write_rows("t.csv", read_index(pipeline_outputs / "raw"))
    mmid.extract_faces("t.csv", "p/faces")
    mmid.vad("t.csv", "p/voices")
    mmid.similarity("p/faces", "p/similarity")
    mmid.derive(mmid.clean(["p/faces", "p/voices"], "p/ok").table, "p/data")
    mmid.train_face("p/data", "p/runs/face")
    mmid.evaluate("p/data", "p/report", model="p/runs/face")
    mmid.export("p/data", "p/web", format="webdataset")
    mmid.identify(speech["path"], "p/who", model="p/runs/face")
    return [row["path"] for name in ("faces", "voices") for row in read_index(f"p/{name}") if row["person"] == "002"]


def test_forget_erases_person_and_keeps_everyone_else(person_media_paths):
    person_hashes = {hash_bytes(Path(path).read_bytes()) for path in person_media_paths}
    old_contents, old_cache_keys = read_contents("p"), read_cache_keys()
    person_section = re.search(r'(?s)data-person="002".*?</details>', old_contents["ok/report.html"].decode())[0]
    assert "similarity/matrices/002.csv" in old_contents
    Path("excluded.txt").write_text("someone")
    dry_run = run_mmid("forget 002 p --exclude excluded.txt --dry-run")
    assert (read_contents("p"), read_cache_keys()) == (old_contents, old_cache_keys)
    assert Path("excluded.txt").read_text() == "someone"
    with FileLock("p/who/.mmid/lock"):
        run_mmid("forget 002 p --exclude excluded.txt", exit_code=75)
    assert read_contents("p") == old_contents

    result = run_mmid("forget 002 p --exclude excluded.txt")
    assert result.rows == dry_run.rows
    assert Path("excluded.txt").read_text().split() == ["someone", "002"]
    contents = read_contents("p")
    assert not person_hashes & set(map(hash_bytes, contents.values()))
    assert read_cache_keys() == {key for key in old_cache_keys if key.split(":")[1] not in person_hashes}
    assert read_cache_keys() != old_cache_keys
    old_media_names = {name for name in old_contents if name.endswith((".jpg", ".wav"))}
    assert all(hash_bytes(old_contents[name]) in person_hashes for name in old_media_names - contents.keys())
    for name in (name for name in contents if name.endswith(".csv")):
        assert "002" not in [row.get("person") for row in read_rows(Path("p", name))], name
    assert "similarity/matrices/002.csv" not in contents
    assert b" 002 " not in contents["voices/speech.rttm"] + contents["who/speech.rttm"]
    assert not [name for name, data in contents.items() if b"Member 2" in data and name != "runs/face/model.json"]
    report = contents["ok/report.html"].decode()
    assert 'data-person="003"' in report
    assert not any(image in report for image in re.findall(r"base64,[^\"]+", person_section))
    with tarfile.open("p/web/train/shard-000000.tar") as shard:
        classes = {shard.extractfile(member).read() for member in shard if member.name.endswith(".cls")}
    assert classes == {b"0", b"2", b"3"}
    assert [Path(row["path"]).name for row in result.rows if row["action"] == "retrain"] == ["face"]
    assert get_column(result.rows, "action").count("still shows") == 5

    rerun = run_mmid("extract-faces t.csv -o p/faces --exclude excluded.txt")
    assert set(get_column(rerun.rows, "person")) == {"001", "003", "004"}
    assert "(15 reused)" in rerun.stderr


def test_forget_keeps_crawled_videos_and_erases_crawl_state(mock_site, sample_videos):
    speeches = [{"anf_text": "Hemligt"}, {"intressent_id": "008", "startpos": "3"}]
    mock_site.add_debate("A", "2026-05-05", speeches, sample_videos[0])
    command = mock_site.format_crawl_command()
    video_path = run_mmid(command).rows[0]["path"]
    assert {"action": "still shows", "path": video_path} in run_mmid("forget 007 raw", MMID_EXCLUDE="excluded.txt").rows
    assert not [path for path in Path("raw").rglob("*") if path.is_file() and b"Hemligt" in path.read_bytes()]
    assert get_column(run_mmid(command, MMID_EXCLUDE="excluded.txt").rows, "person") == ["008"]
    assert "will restore this person" in run_mmid("forget 008 raw").stderr


def test_forget_refuses_foreign_and_missing_directories():
    Path("foreign/002").mkdir(parents=True)
    assert "no output of mmid" in run_mmid("forget 002 foreign", exit_code=1).stderr
    assert "no such directory" in run_mmid("forget 002 missing", exit_code=1).stderr


def test_forgetting_person_with_only_failed_items_keeps_export(pipeline_outputs):
    rows = [*read_index(pipeline_outputs / "faces")[:4], {"path": "missing.jpg", "person": "009"}]
    mmid.export(write_rows("t.csv", rows), "web", format="webdataset", jobs=1)
    old_contents = read_contents("web")
    mmid.forget("009", "web")
    contents = read_contents("web")
    assert b"009" not in contents["errors.csv"]
    assert contents | {"errors.csv": b""} == old_contents | {"errors.csv": b""}


def test_forgetting_former_label_keeps_relabelled_work(pipeline_outputs):
    speech = find_speech(pipeline_outputs, "002")
    speech["path"] = shutil.copy(speech["path"], "v.mp4")
    mmid.vad(write_rows("t.csv", [speech | {"person": "003"}]), "voices", jobs=1)
    expected_rows = mmid.vad(write_rows("t.csv", [speech]), "voices", jobs=1).table.rows
    Path("v.mp4").unlink()
    mmid.forget("003", "voices")
    assert not Path("voices/003").exists()
    assert mmid.vad("t.csv", "voices", jobs=1).table.rows == expected_rows != []


def test_forget_lists_crops_outside_given_directories(pipeline_outputs):
    rows = read_index(pipeline_outputs / "faces")[:12]
    mmid.clean(write_rows("t.csv", rows), "ok", jobs=1)
    actions = mmid.forget(rows[0]["person"], "ok").table.rows
    assert {"action": "still shows", "path": str(Path(rows[0]["path"]).resolve())} in actions


@pytest.mark.parametrize("other_path", ["b/talk.mp4", "b/talk-20260506.mp4"])
def test_forget_removes_only_captions_that_name_person(pipeline_outputs, other_path):
    speech = find_speech(pipeline_outputs, "002")
    other_speech = next(
        row for row in read_index(pipeline_outputs / "raw") if row["person"] == "003" and row["path"] != speech["path"]
    )
    for row, path in ((speech, "a/talk.mp4"), (other_speech, other_path)):
        Path(path).parent.mkdir()
        row["path"] = shutil.copy(row["path"], path)
    result = mmid.identify(write_rows("t.csv", [speech, other_speech]), "who", model=pipeline_outputs / "av", jobs=1)
    assert {"002", "003"} <= set(get_column(result.table.rows, "person"))
    mmid.forget("002", "who")
    (captions,) = (path.read_text() for path in Path("who").glob("*.vtt"))
    assert "Member 2" not in captions
