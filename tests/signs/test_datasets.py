import pytest

from mmid.errors import MmidError
from mmid.manifest.inputs import CommandInput
from mmid.manifest.segment import Manifest, Segment
from mmid.signs.datasets import add_sign_labels, select_evaluation_segments

SIGNER_SPLITS = {"a": "train", "b": "val", "c": "test"}


def make_input(*paths):
    return CommandInput(Manifest(["path"], [Segment(path) for path in paths]), [], [], has_directory_labels=False)


def make_segments(signers, split=""):
    return [Segment(f"/{signer}.png", split=split, extra={"sign": "up", "signer": signer}) for signer in signers]


def test_triesch_layout_applies_only_if_every_file_matches():
    table = add_sign_labels(make_input("/t/bfritza1.pgm", "/t/kbraueh3.pgm")).manifest.to_table()
    assert table.columns == ["path", "signer", "sign", "background"]
    assert [list(row.values())[1:] for row in table.rows] == [["bfritz", "a", "uniform"], ["kbraue", "h", "complex"]]
    assert add_sign_labels(make_input("/t/bfritza1.pgm", "/t/hand.pgm")).manifest.columns == ["path"]


def test_mklm_layout_drops_depth_maps():
    manifest = add_sign_labels(make_input("/m/P1/G2/3_depth.png", "/m/P1/G2/3_rgb.png")).manifest
    assert manifest.to_table().rows == [{"path": "/m/P1/G2/3_rgb.png", "signer": "P1", "sign": "G2"}]


@pytest.mark.parametrize(("split", "expected_signers"), [("test", ["c", "d"]), ("val", ["b"])])
def test_evaluation_uses_model_splits_and_treats_new_signers_as_test(split, expected_signers):
    segments = select_evaluation_segments(make_segments("abcd"), SIGNER_SPLITS, split, "model")
    assert [segment.signer for segment in segments] == expected_signers


def test_evaluation_rejects_train_and_validation_signers():
    with pytest.raises(MmidError, match=r"validated on the signers a, b$"):
        select_evaluation_segments(make_segments("abc", split="test"), SIGNER_SPLITS, "test", "model")
    with pytest.raises(MmidError, match="none of model's test signers"):
        select_evaluation_segments(make_segments("ab"), SIGNER_SPLITS, "test", "model")
