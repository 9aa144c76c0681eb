"""Synthetic label noise of the kinds that parliamentary metadata produces."""

from dataclasses import dataclass

import numpy as np

ENROLLED_FRACTION = 0.8
ITEMS_PER_PERSON = 10
# Under a label with majority noise: the correctly labeled items, and the items of one other person.
MINORITY_ITEM_COUNT, MAJORITY_ITEM_COUNT = 5, 8
ITEMS_PER_SPEECH = 2


@dataclass(frozen=True)
class NoisyLabels:
    """A labeled sample of a corpus. Each array has shape (sample_count,)."""

    item_indices: np.ndarray  # into the corpus
    labels: np.ndarray  # numbered from 0
    is_mislabeled: np.ndarray


def inject_label_noise(true_labels: np.ndarray, noise_rate: float, seed: int) -> NoisyLabels:
    """Sample enrolled people's items, and add mislabeled items of three kinds in equal numbers.

    The kinds are items of people who are not enrolled, items of a few enrolled people (like chairs) spread over
    many labels, and items of one enrolled person that form the majority under another's label.

    Args:
        true_labels: The person index of each item of the corpus, shape (item_count,).
        noise_rate: The approximate fraction of mislabeled items in the result.
        seed: Seed of all random draws.
    """
    rng = np.random.default_rng(seed)
    people = rng.permutation(true_labels.max() + 1)
    enrolled_count = round(ENROLLED_FRACTION * len(people))
    items_by_label = [
        list(rng.permutation(np.flatnonzero(true_labels == person))) for person in people[:enrolled_count]
    ]
    correct_items = [items[:ITEMS_PER_PERSON] for items in items_by_label]
    unused_items = [items[ITEMS_PER_PERSON:] for items in items_by_label]
    displaced_per_majority_item = (ITEMS_PER_PERSON - MINORITY_ITEM_COUNT) / MAJORITY_ITEM_COUNT
    count_per_kind = 0
    if noise_rate:
        correct_per_kind_item = 3 * (1 - noise_rate) / noise_rate + displaced_per_majority_item
        count_per_kind = round(enrolled_count * ITEMS_PER_PERSON / correct_per_kind_item)

    impostor_items = rng.permutation(np.flatnonzero(np.isin(true_labels, people[enrolled_count:])))
    mislabeled_samples = [(item, rng.integers(enrolled_count)) for item in impostor_items[:count_per_kind]]

    source_labels = sorted(range(enrolled_count), key=lambda label: -len(unused_items[label]))
    while len(mislabeled_samples) < 2 * count_per_kind and source_labels:
        chair_label = source_labels.pop(0)
        for item in unused_items[chair_label][: 2 * count_per_kind - len(mislabeled_samples)]:
            mislabeled_samples.append((item, (chair_label + rng.integers(1, enrolled_count)) % enrolled_count))

    target_labels = list(rng.permutation(enrolled_count))
    for source_label in source_labels[: round(count_per_kind / MAJORITY_ITEM_COUNT)]:
        target_label = next(label for label in target_labels if label != source_label)
        target_labels.remove(target_label)
        correct_items[target_label] = correct_items[target_label][:MINORITY_ITEM_COUNT]
        mislabeled_samples += [(item, target_label) for item in unused_items[source_label][:MAJORITY_ITEM_COUNT]]

    correct_samples = [(item, label) for label, items in enumerate(correct_items) for item in items]
    item_indices, labels = np.array(correct_samples + mislabeled_samples).T
    return NoisyLabels(item_indices, labels, np.arange(len(labels)) >= len(correct_samples))


def inject_speech_label_noise(
    corpus_labels: list[np.ndarray], noise_rate: float, seed: int
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Pair people across corpora, and mislabel complete speeches.

    Args:
        corpus_labels: For each corpus, the person index of each item.
        noise_rate: The number of mislabeled speeches, as a fraction of the enrolled people's speeches.
        seed: Seed of all random draws.

    Returns:
        The item indices for each corpus, the noisy labels and the true labels, all of shape (sample_count,).
        Each run of ITEMS_PER_SPEECH samples is one speech.
    """
    rng = np.random.default_rng(seed)
    person_count = min(labels.max() + 1 for labels in corpus_labels)
    item_indices = [
        np.concatenate(
            [
                rng.permutation(np.flatnonzero(labels == person))[:ITEMS_PER_PERSON]
                for person in rng.permutation(labels.max() + 1)[:person_count]
            ]
        )
        for labels in corpus_labels
    ]
    speeches_per_person = ITEMS_PER_PERSON // ITEMS_PER_SPEECH
    speakers = np.arange(person_count).repeat(speeches_per_person)
    enrolled_count = round(ENROLLED_FRACTION * person_count)
    speech_labels = np.where(speakers < enrolled_count, speakers, -1)
    # An enrolled person keeps at least three of five speeches, since majority noise is measured separately.
    candidates = np.flatnonzero((speakers >= enrolled_count) | (np.arange(len(speakers)) % speeches_per_person < 2))
    mislabeled = rng.choice(candidates, round(noise_rate * (speech_labels >= 0).sum()), replace=False)
    label_offsets = rng.integers(1, enrolled_count, len(mislabeled))
    speech_labels[mislabeled] = (speakers[mislabeled] + label_offsets) % enrolled_count
    is_labeled = (speech_labels >= 0).repeat(ITEMS_PER_SPEECH)
    return (
        [indices[is_labeled] for indices in item_indices],
        speech_labels.repeat(ITEMS_PER_SPEECH)[is_labeled],
        speakers.repeat(ITEMS_PER_SPEECH)[is_labeled],
    )
