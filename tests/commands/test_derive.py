import itertools
import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from support.cli import run_mmid
from support.files import get_file_stamps, list_visible_files, read_contents
from support.tables import get_column, read_index, read_rows, write_rows


def make_rows(person, sessions, item_count=6, suffixes=(".jpg", ".wav")):
    """Write `item_count` files per session and suffix. derive decodes nothing, so distinct bytes suffice."""
    rows = []
    for session, index, suffix in itertools.product(sessions, range(item_count), suffixes):
        path = Path("in", f"{person}-{session}-{index}{suffix}")
        path.parent.mkdir(exist_ok=True)
        path.write_text(path.name)
        rows.append({"path": path, "person": person, "session": session, "speech": index % 3, "origin": path.name})
    return rows


def run_derive(rows, options="", exit_code=0):
    return run_mmid("derive", write_rows("t.csv", rows), "-o data", options, exit_code=exit_code)


def group_splits(rows, *columns):
    """Map each combination of values in `columns` to the splits that it appears in."""
    splits_by_key = defaultdict(set)
    for row in rows:
        splits_by_key[tuple(row[column] for column in columns)].add(row["split"])
    return splits_by_key


def has_one_split_per_group(rows, *columns):
    return {len(splits) for splits in group_splits(rows, *columns).values()} == {1}


def test_dataset_is_balanced_paired_and_split_by_session(pipeline_outputs):
    rows = read_index(pipeline_outputs / "data")
    counts = Counter((row["person"], row["modality"], row["split"]) for row in rows)
    assert len(counts) == 4 * 2 * 3
    assert all(count == (6 if split == "train" else 2) for (_, _, split), count in counts.items())
    assert has_one_split_per_group(rows, "person", "session")
    for _, (face, voice) in itertools.groupby(sorted(rows, key=lambda row: row["pair"]), lambda row: row["pair"]):
        assert (face["modality"], voice["modality"]) == ("face", "voice")
        assert (face["person"], face["split"], face["speech"]) == (voice["person"], voice["split"], voice["speech"])
    for row in rows:
        assert Path(row["path"]).parent == pipeline_outputs / "data" / row["modality"] / row["split"] / row["person"]
        assert Path(row["path"]).stat().st_nlink >= 2


def test_dropped_people_are_listed_with_reason():
    rows = make_rows("a", "123") + make_rows("b", "123")
    rows += make_rows("mute", "123", suffixes=[".jpg"]) + make_rows("few", "1", 2) + make_rows("twice", "12")
    result = run_derive(rows)
    assert set(get_column(result.rows, "person")) == {"a", "b"}
    assert {row["person"]: row["reason"] for row in read_rows("data/dropped.csv")} == {
        "few": "has 2 face crops and 2 voice clips, and --per-class is 10",
        "mute": "has 0 voice clips, and --per-class is 10",
        "twice": "has 2 sessions, which cannot give the splits 6/2/2 items without sharing one",
    }
    assert "few, mute, twice" in result.stderr


def test_too_few_people_names_remedy_and_keeps_previous_output():
    run_derive(make_rows("a", "123") + make_rows("b", "123"))
    expected_contents = read_contents("data")
    single_session_rows = make_rows("a", "1", 18) + make_rows("b", "1", 18)
    assert "--split-by speech or item" in run_derive(single_session_rows, exit_code=1).stderr
    assert read_contents("data") == expected_contents
    rows = run_derive(single_session_rows, "--split-by speech").rows
    assert has_one_split_per_group(rows, "person", "speech")
    assert len(list_visible_files("data/face")) == 20


def test_selection_covers_distinct_speeches():
    rows = make_rows("a", "1", 30, [".jpg"]) + make_rows("b", "1", 30, [".jpg"])
    rows = [row | {"speech": min(index % 30, 9)} for index, row in enumerate(rows)]
    assert len(group_splits(run_derive(rows, "--ratios 1/0/0").rows, "person", "speech")) == 20


def test_items_without_session_are_grouped_by_recording():
    photos = [row | {"session": ""} for person in "ab" for row in make_rows(person, "1", 10, [".jpg"])]
    assert len(run_derive(photos).rows) == 20
    frames = [
        row | {"source": f"{row['person']}{index % 2}.mp4", "source_start": index, "source_end": index}
        for index, row in enumerate(photos)
    ]
    assert "has 2 sessions" in run_derive(frames, exit_code=1).stderr
    segments = [
        {"path": row["path"], "person": row["person"], "start": start, "end": start + 1}
        for row in photos[::10]
        for start in range(10)
    ]
    assert "has 1 session" in run_derive(segments, exit_code=1).stderr
    partly_labelled = [row | {"session": "mon" if row["start"] % 2 else ""} for row in segments]
    assert "has 1 session" in run_derive(partly_labelled, "--ratios 50/0/50", exit_code=1).stderr
    assert len(run_derive(segments, "--split-by speech").rows) == 20
    assert not Path("data/face").exists()


def test_duplicate_content_is_used_at_most_once():
    rows = [row | {"session": ""} for person in "ab" for row in make_rows(person, "1", 12, [".jpg"])]
    rows[1]["path"].write_bytes(rows[0]["path"].read_bytes())
    rows[12]["path"].write_bytes(rows[2]["path"].read_bytes())
    assert len({Path(path).read_bytes() for path in get_column(run_derive(rows).rows, "path")}) == 20
    assert get_column(read_rows("data/repeats.csv"), "origin") == ["a-1-1.jpg", "a-1-2.jpg", "b-1-0.jpg"]


def test_result_depends_on_seed_and_not_on_row_order():
    rows = make_rows("a", "12345") + make_rows("b", "12345")
    expected_table = run_derive(rows, "--seed 1").stdout
    expected_stamps = get_file_stamps("data")
    assert run_derive(random.Random(0).sample(rows, len(rows)), "--seed 1").stdout == expected_table
    assert get_file_stamps("data") == expected_stamps
    assert run_derive(rows, "--seed 2").stdout != expected_table


def test_added_sessions_do_not_move_existing_items():
    selected_rows = []
    for day_count in range(3, 13):
        sessions = [f"day{day}" for day in range(day_count)]
        selected_rows += run_derive([row for person in "abc" for row in make_rows(person, sessions)]).rows
    assert has_one_split_per_group(selected_rows, "person", "session")
    assert "day11" in get_column(selected_rows, "session")


@pytest.mark.parametrize(
    "options", ["--ratios 80/20", "--ratios a/b/c", "--ratios 0/1/1", "--per-class 2", "--per-class 0"]
)
def test_invalid_option_is_usage_error(options):
    assert options.split()[0] in run_derive(make_rows("a", "1"), options, exit_code=2).stderr


def test_source_without_times_groups_items_but_marks_no_duplicates():
    rows = [
        row | {"session": "", "source": f"{row['person']}{row['session']}.mp4"}
        for row in make_rows("a", "123") + make_rows("b", "123")
    ]
    selected_rows = run_derive(rows).rows
    assert len(selected_rows) == 40
    assert has_one_split_per_group(selected_rows, "source")


def test_torchvision_loads_dataset_and_card_describes_it(pipeline_outputs):
    from torchvision.datasets import ImageFolder

    images = ImageFolder(pipeline_outputs / "data/face/train")
    assert (images.classes, len(images), images[0][0].size) == (["001", "002", "003", "004"], 24, (160, 160))
    card = (pipeline_outputs / "data/card.txt").read_text()
    expected_facts = [
        "2026-05-04 to 2026-05-08",
        "faces: 24 train, 8 val, 8 test",
        "consensus with hog",
        "found by: silero",
        "--seed 0",
        *get_column(read_index(pipeline_outputs / "data"), "source_id"),
    ]
    assert [fact for fact in expected_facts if fact not in card] == []
