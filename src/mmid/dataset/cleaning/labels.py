"""Integer-encoded person, session and speech labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmid.manifest.grouping import index_sorted_labels


@dataclass(frozen=True)
class Labels:
    """The labels of a set of items. Each array has shape (item_count,), and indices are consecutive from 0."""

    person: np.ndarray
    session: np.ndarray  # no two people share a session index
    speech: np.ndarray
    has_session: np.ndarray  # whether the item's row names a session; otherwise its recording counts as one

    @property
    def person_count(self) -> int:
        return int(self.person.max()) + 1

    def select(self, item_indices: np.ndarray) -> "Labels":
        """Return the labels of a subset of the items, renumbered to be consecutive."""

        def encode_subset(labels: np.ndarray) -> np.ndarray:
            return np.unique(labels[item_indices], return_inverse=True)[1]

        return Labels(
            encode_subset(self.person),
            encode_subset(self.session),
            encode_subset(self.speech),
            self.has_session[item_indices],
        )


def encode_labels(labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the sorted distinct labels, and the index of each element of `labels` among them."""
    label_indices = index_sorted_labels(labels)
    return list(label_indices), np.array([label_indices[label] for label in labels], int)


def group_indices(labels: np.ndarray) -> list[np.ndarray]:
    """For each label from 0 to `labels.max()`, return the ascending indices at which it occurs."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
