"""One modality's items with their embeddings and labels: the input of `similarity` and `clean`."""

from dataclasses import dataclass

import numpy as np

from mmid.choices import SplitBy
from mmid.dataset.cleaning.labels import Labels, encode_labels, group_indices
from mmid.manifest.item import Item


@dataclass(frozen=True)
class EmbeddingSet:
    """Items are sorted by content, then person, then path, so that no result depends on the order of the rows."""

    modality: str
    items: list[Item]
    embeddings: np.ndarray  # L2-normalized, shape (item_count, dimension)
    people: list[str]  # the ID of each index in `labels.person`
    labels: Labels
    is_handcrafted: bool  # whether the embeddings are handcrafted features rather than a trained network's

    def group_by_person(self) -> dict[str, np.ndarray]:
        """Return the indices of each person's items."""
        return dict(zip(self.people, group_indices(self.labels.person), strict=True))


def build_embedding_set(items: list[Item], embeddings: np.ndarray, *, is_handcrafted: bool = False) -> EmbeddingSet:
    """Sort and label at least one item of one modality. `embeddings` has a row for each of `items`."""
    order = sorted(range(len(items)), key=lambda index: _get_sort_key(items[index]))
    items = [items[index] for index in order]
    people, person_labels = encode_labels([item.person for item in items])
    _, session_labels = encode_labels([f"{item.person}\n{item.get_group_key(SplitBy.SESSION)}" for item in items])
    _, speech_labels = encode_labels([get_speech_key(item) for item in items])
    has_session = np.array([bool(item.segment.session) for item in items])
    labels = Labels(person_labels, session_labels, speech_labels, has_session)
    return EmbeddingSet(items[0].modality, items, embeddings[order], people, labels, is_handcrafted)


def get_speech_key(item: Item) -> str:
    """Return the key that the faces and voices of one `speech` or `pair` share.

    A session whose rows have neither column counts as one speech.
    """
    segment = item.segment
    if segment.speech:
        return f"{item.person}\n{segment.session}\n{segment.speech}"
    if segment.pair:
        return f"{item.person}\n{segment.session}\npair:{segment.pair}"
    return f"{item.person}\n{item.get_group_key(SplitBy.SESSION)}"


def _get_sort_key(item: Item) -> tuple[str, str, str]:
    return item.content_key, item.person, item.path
