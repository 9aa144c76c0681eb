import pytest

from mmid.commands import COMMANDS, load_command
from mmid.storage.artifacts import INDEX_TABLE, OutputSpec, PersonFiles, SharedFiles
from mmid.storage.output_directory import open_output_directory


@pytest.mark.parametrize(
    ("pattern", "file_name", "is_match"),
    [
        ("{person}/**", "ana/mon/1.jpg", True),
        ("{person}/**", "index.csv", False),
        ("face/*", "face/a/b.jpg", False),
        ("**/wav.scp", "wav.scp", True),
        ("**/wav.scp", "train/wav.scp", True),
        ("**/wav.scp", "train/wavXscp", False),
    ],
)
def test_pattern_matches_like_a_glob(pattern, file_name, is_match):
    assert SharedFiles(pattern).matches(file_name) == is_match


def test_placeholder_gives_the_person():
    assert PersonFiles("*/*/{person}/*").get_placeholder_value("face/val/ana/1.jpg") == "ana"
    assert PersonFiles("face/*").get_placeholder_value("face/ana.jpg") is None


def test_undeclared_file_is_not_written():
    with open_output_directory("out", OutputSpec("example", (INDEX_TABLE,))) as output:
        output.stage_text("notes.txt", "ana")
        with pytest.raises(ValueError, match=r"declares no artifact that matches 'notes\.txt'"):
            output.publish_staged_files()
        assert not (output.root / "notes.txt").exists()


@pytest.mark.parametrize("name", COMMANDS)
def test_command_with_output_directory_declares_artifacts(name):
    command = load_command(name)
    if "out" in command.config_type.__dataclass_fields__:
        assert command.output_spec.command == name
        assert command.output_spec.artifacts
    else:
        assert command.output_spec is None
