import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmid.errors import MmidError
from mmid.manifest.segment import Segment
from mmid.signs.splits import draw_signer_splits, get_signer_splits, partition_samples
from support.signs import make_sign_sample


@given(st.sets(st.text(max_size=3), min_size=3, max_size=30), st.integers(0, 99))
def test_drawn_splits_partition_signers(signers, seed):
    signer_splits = draw_signer_splits(signers, seed)
    train_count, val_count, test_count = map(list(signer_splits.values()).count, ("train", "val", "test"))
    assert signer_splits.keys() == signers
    assert train_count >= val_count == test_count == max(1, len(signers) // 5)


def test_drawn_splits_match_release_086e81b():
    assert draw_signer_splits(set("abcde"), 0) == {"a": "train", "b": "train", "c": "test", "d": "train", "e": "val"}


def test_split_column_must_be_complete():
    segments = [Segment("/a.png", split="train", extra={"signer": "a"}), Segment("/b.png", extra={"signer": "b"})]
    assert get_signer_splits(segments[:1]) == {"a": "train"}
    assert get_signer_splits(segments[1:]) == {}
    with pytest.raises(MmidError, match=r"b\.png has no split"):
        get_signer_splits(segments)


def test_unknown_signs_are_dropped_from_validation_but_not_from_test():
    labels = [("up", "a"), ("fist", "a"), ("up", "b"), ("new", "b"), ("new", "c")]
    samples = [make_sign_sample(sign, signer, str(index)) for index, (sign, signer) in enumerate(labels)]
    partition = partition_samples(samples, {"a": "train", "b": "val", "c": "test"})
    assert partition.to_stored_dict() == {
        "labels": ["fist", "up"],
        "signs": [1, 0, 1, -1, -1],
        "signers": [0, 0, -1, -1, -1],
        "train": [0, 1],
        "val": [2],
        "test": [4],
    }


def test_train_split_needs_two_signs():
    samples = [make_sign_sample("up", "a", "0"), make_sign_sample("fist", "b", "1")]
    with pytest.raises(MmidError, match="train split has 1 sign;"):
        partition_samples(samples, {"a": "train", "b": "val"})
