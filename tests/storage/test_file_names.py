from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mmid.storage.file_names import (
    RecordingKey,
    fold_case,
    get_recording_names,
    list_possible_file_stems,
    make_safe_names,
)


@given(st.sets(st.text(min_size=1), max_size=8))
def test_safe_names_are_distinct_single_path_components(ids):
    names = make_safe_names(ids | {text.upper() for text in ids}).values()
    assert len(set(map(fold_case, names))) == len(names)
    assert all(Path(name).name == name and name[0] not in ".-" and len(name.encode()) < 128 for name in names)


def test_recordings_with_one_stem_are_qualified_by_id():
    recordings = [RecordingKey("/a/talk.mp4", "1" * 32), RecordingKey("/b/talk.mp4", "2" * 32)]
    names = get_recording_names([*recordings, RecordingKey("/a/vote.mp4", "3" * 32)])
    assert sorted(name.label for name in names.values()) == ["talk~11111111", "talk~22222222", "vote"]
    assert all(name.file_stem in list_possible_file_stems(recording) for recording, name in names.items())
