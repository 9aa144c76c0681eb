from mmid.errors import ItemError
from mmid.manifest.segment import Segment
from mmid.manifest.table import Table
from mmid.storage.artifacts import INDEX_TABLE, OutputSpec
from mmid.storage.output_directory import open_output_directory
from support.cli import run_mmid
from support.media import make_speech, save_audio


def record_failure(error):
    with open_output_directory("out", OutputSpec("example", (INDEX_TABLE,))) as output:
        output.add_failure(Segment("/data/a.jpg", row_index=0), error)
        (failure,) = output.finish(Table(["path"], []), "").failures
    return failure


def test_permanent_failure_is_new_once_per_error_code():
    assert record_failure(ItemError("shows no face", code="no_face")).new
    assert not record_failure(ItemError("has no detectable face", code="no_face")).new
    assert record_failure(ItemError("is not an image", code="not_an_image")).new


def test_transient_failure_is_always_new():
    error = ItemError("cannot be read", code="unreadable", is_permanent=False)
    assert [record_failure(error).new for _ in range(2)] == [True, True]


def test_failure_with_same_file_name_in_other_directory_is_new(tmp_path):
    for person in ("ana", "bo"):
        save_audio(f"in/{person}/valid.wav", make_speech())
        (tmp_path / f"in/{person}/001.wav").write_text(person)
        assert "(1 new)" in run_mmid("similarity in -o out", exit_code=3).stderr
