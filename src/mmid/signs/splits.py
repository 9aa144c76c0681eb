"""Signer-disjoint train, validation and test splits."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmid.errors import MmidError
from mmid.manifest.grouping import index_sorted_labels
from mmid.manifest.hashing import compute_digest
from mmid.manifest.segment import Segment
from mmid.manifest.text import format_count
from mmid.signs.datasets import SignSample
from mmid.training.data_splits import require_split_in_every_row

HOLDOUT_DIVISOR = 5  # the test split and the validation split each get this fraction of the signers
UNKNOWN_INDEX = -1  # of a sign or signer that is absent from the train split


@dataclass(frozen=True)
class Partition:
    """The class indices of a list of samples, and its division into splits.

    Attributes:
        labels: The sorted signs of the train split.
        sign_indices: Each sample's index in `labels`, or `UNKNOWN_INDEX`. Shape (sample_count,).
        signer_indices: Each sample's index among the sorted train signers, or `UNKNOWN_INDEX`.
        train_indices: Indices into the samples, like the next two.
        val_indices: Excludes the samples of unknown signs, which have no loss.
        test_indices: Includes the samples of unknown signs, which count as errors.
    """

    labels: list[str]
    sign_indices: np.ndarray
    signer_indices: np.ndarray
    train_indices: np.ndarray
    val_indices: np.ndarray
    test_indices: np.ndarray

    def drop_test_split(self) -> "Partition":
        return replace(self, test_indices=self.test_indices[:0])

    def to_stored_dict(self) -> dict[str, object]:
        """Return the values under the fixed keys that run keys use."""
        return {
            "labels": self.labels,
            "signs": self.sign_indices.tolist(),
            "signers": self.signer_indices.tolist(),
            "train": self.train_indices.tolist(),
            "val": self.val_indices.tolist(),
            "test": self.test_indices.tolist(),
        }


def get_signer_splits(segments: Sequence[Segment]) -> dict[str, str]:
    """Map each signer to the value of the `split` column. The result is empty if no segment has a split."""
    if not any(segment.split for segment in segments):
        return {}
    require_split_in_every_row(segments)
    splits_by_signer = defaultdict(set)
    for segment in segments:
        splits_by_signer[segment.signer].add(segment.split)
    splits_by_signer.pop("", None)
    signer_splits = {}
    for signer, splits in sorted(splits_by_signer.items()):
        if len(splits) > 1:
            raise MmidError(
                f"signer {signer} is in both {' and '.join(sorted(splits))}, so the scores would not be "
                "signer-independent; give each signer one split, or remove the `split` column"
            )
        signer_splits[signer] = splits.pop()
    return signer_splits


def draw_signer_splits(signers: Collection[str], seed: int) -> dict[str, str]:
    """Assign a seeded fifth of the signers, rounded down but at least one, to test and as many to validation.

    For 14 signers this gives the 10, 2 and 2 of Ferreira et al. (2020).
    """
    if len(signers) < 3:
        raise MmidError(f"there are {len(signers)} signers, and train, val and test need one each")
    holdout_count = max(1, len(signers) // HOLDOUT_DIVISOR)
    splits = ["test"] * holdout_count + ["val"] * holdout_count + ["train"] * (len(signers) - 2 * holdout_count)
    shuffled_signers = sorted(signers, key=lambda signer: compute_digest(seed, signer))
    return dict(sorted(zip(shuffled_signers, splits, strict=True)))


def partition_samples(samples: Sequence[SignSample], signer_splits: Mapping[str, str]) -> Partition:
    """Divide the samples by their signers' splits.

    Raises:
        MmidError: The train split has fewer than two signs, or one image is in two splits.
    """
    splits = np.array([signer_splits[sample.signer] for sample in samples])
    train_indices, val_indices = np.flatnonzero(splits == "train"), np.flatnonzero(splits == "val")
    labels, sign_indices = _encode_labels([sample.sign for sample in samples], train_indices)
    _, signer_indices = _encode_labels([sample.signer for sample in samples], train_indices)
    if len(labels) < 2:
        raise MmidError(f"the train split has {format_count(len(labels), 'sign')}; at least 2 are required")
    _check_disjoint_content(samples, signer_splits)
    return Partition(
        labels=labels,
        sign_indices=sign_indices,
        signer_indices=signer_indices,
        train_indices=train_indices,
        val_indices=val_indices[sign_indices[val_indices] != UNKNOWN_INDEX],
        test_indices=np.flatnonzero(splits == "test"),
    )


def _encode_labels(values: Sequence[str], train_indices: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the sorted distinct values of the train split, and the index of every value in that list."""
    index_by_label = index_sorted_labels(values[index] for index in train_indices)
    return list(index_by_label), np.array([index_by_label.get(value, UNKNOWN_INDEX) for value in values])


def _check_disjoint_content(samples: Sequence[SignSample], signer_splits: Mapping[str, str]) -> None:
    first_sample_by_content: dict[str, SignSample] = {}
    for sample in samples:
        first_sample = first_sample_by_content.setdefault(sample.item.content_key, sample)
        first_split, split = signer_splits[first_sample.signer], signer_splits[sample.signer]
        if first_split != split:
            raise MmidError(
                f"{first_sample.item.path} ({first_split}) and {sample.item.path} ({split}) "
                "are the same image; remove one"
            )
