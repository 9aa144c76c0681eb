"""Selection of each person's items for a balanced data set, and pairing of faces with voices."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mmid.choices import UNKNOWN_PERSON, SplitBy
from mmid.dataset.deduplication import get_chronological_key
from mmid.dataset.split_assignment import ItemGroup, assign_groups
from mmid.manifest.grouping import group_by
from mmid.manifest.hashing import DIGEST_LENGTH, compute_digest
from mmid.manifest.item import Item
from mmid.manifest.segment import SPLITS
from mmid.manifest.text import format_count


@dataclass(frozen=True)
class SamplingPlan:
    modalities: list[str]
    ratios: list[float]  # by split
    quotas: list[int]  # items per person and modality, by split
    split_by: SplitBy
    seed: int

    def draw_random_value(self, *key: object) -> float:
        """Return a value in [0, 1) that depends only on the seed and `key`, not on the rest of the input."""
        return float(int(compute_digest(self.seed, *key), 16) / 16**DIGEST_LENGTH)


class _InsufficientItemsError(Exception):
    """A person cannot fill the quotas. The message follows the person's ID."""


def fill_missing_sessions(items: list[Item]) -> list[Item]:
    """Give an item without a session the session of the other items from its recording."""
    session_by_recording: dict[str, str] = {}
    for item in items:
        if session := item.segment.session:
            session_by_recording[item.recording_id] = min(session, session_by_recording.get(item.recording_id, session))
    return [
        item.with_segment(item.segment.replace(session=session_by_recording[item.recording_id]))
        if not item.segment.session and item.recording_id in session_by_recording
        else item
        for item in items
    ]


def sample_dataset(items: list[Item], people: list[str], plan: SamplingPlan) -> tuple[list[Item], dict[str, str]]:
    """Select the items of each of `people` from `items`, which are oldest first.

    Returns:
        The selected items with their `modality`, `split`, `split_by` and `pair` set, and the reason for each person
        who is dropped.
    """
    items_by_person = group_by(items, lambda item: item.person)
    selected_items = []
    drop_reasons = {}
    for person in people:
        if person == UNKNOWN_PERSON:
            drop_reasons[person] = "stands for everyone who is not enrolled"
            continue
        try:
            selected_items += _sample_person(items_by_person[person], plan)
        except _InsufficientItemsError as error:
            drop_reasons[person] = str(error)
    return selected_items, drop_reasons


def _sample_person(items: list[Item], plan: SamplingPlan) -> list[Item]:
    selected_items = []
    for split, quota, candidates in zip(SPLITS, plan.quotas, _partition_into_splits(items, plan), strict=True):
        items_by_modality = [
            _rank_for_diversity([item for item in candidates if item.modality == modality], plan)[:quota]
            for modality in plan.modalities
        ]
        is_paired = len(plan.modalities) > 1
        for example in _pair_items(*items_by_modality) if is_paired else zip(*items_by_modality, strict=True):
            pair = compute_digest(*(item.get_locations()[-1].to_key() for item in example))[:12] if is_paired else ""
            for item in example:
                segment = item.segment.replace(
                    declared_modality=item.modality, split=split, declared_split_by=plan.split_by.value, pair=pair
                )
                selected_items.append(item.with_segment(segment))
    return selected_items


def _partition_into_splits(items: list[Item], plan: SamplingPlan) -> list[list[Item]]:
    """Return one person's candidates for each split, with every group in one split."""
    item_counts, per_class = Counter(item.modality for item in items), sum(plan.quotas)
    shortfalls = [
        format_count(item_counts[modality], f"{modality} {'crop' if modality == 'face' else 'clip'}")
        for modality in plan.modalities
        if item_counts[modality] < per_class
    ]
    if shortfalls:
        raise _InsufficientItemsError(f"has {' and '.join(shortfalls)}, and --per-class is {per_class}")
    items_by_group = group_by(items, lambda item: item.get_group_key(plan.split_by))
    groups = [
        ItemGroup(
            tuple(sum(item.modality == modality for item in members) for modality in plan.modalities),
            plan.draw_random_value(items[0].person, group_key),
        )
        for group_key, members in items_by_group.items()
    ]
    split_indices = assign_groups(groups, plan.ratios, plan.quotas)
    if split_indices is None:
        group_count = format_count(len(groups), plan.split_by, "speeches" if plan.split_by is SplitBy.SPEECH else None)
        split_sizes = "/".join(map(str, plan.quotas))
        raise _InsufficientItemsError(
            f"has {group_count}, which cannot give the splits {split_sizes} items without sharing one"
        )
    candidates_by_split: list[list[Item]] = [[] for _ in SPLITS]
    for members, split_index in zip(items_by_group.values(), split_indices, strict=True):
        candidates_by_split[split_index] += members
    return candidates_by_split


def _rank_for_diversity(items: list[Item], plan: SamplingPlan) -> list[Item]:
    """Order items round-robin: one per session, then one per remaining speech, and only then a second per speech."""
    items_by_speech = group_by(
        items, lambda item: (item.get_group_key(SplitBy.SESSION), item.get_group_key(SplitBy.SPEECH))
    )
    random_values = {key: plan.draw_random_value("speech", items[0].person, key) for key in items_by_speech}
    speech_counts: Counter[str] = Counter()  # by session
    ranked_items = []
    for key in sorted(items_by_speech, key=random_values.__getitem__):
        session_key, _ = key
        shuffled_items = sorted(
            items_by_speech[key], key=lambda item: plan.draw_random_value("item", item.get_locations()[-1].to_key())
        )
        for round_index, item in enumerate(shuffled_items):
            ranked_items.append(((round_index, speech_counts[session_key], random_values[key]), item))
        speech_counts[session_key] += 1
    return [item for _, item in sorted(ranked_items, key=lambda ranked_item: ranked_item[0])]


def _pair_items(faces: list[Item], voices: list[Item]) -> Iterator[tuple[Item, ...]]:
    """Pair each face with a voice of the same speech if possible, else of the same session, else with any."""
    key_functions: tuple[Callable[[Item], str], ...] = (
        lambda item: item.get_group_key(SplitBy.SPEECH),
        lambda item: item.get_group_key(SplitBy.SESSION),
        lambda item: "",
    )
    faces = sorted(faces, key=get_chronological_key)
    voices = sorted(voices, key=get_chronological_key, reverse=True)
    for get_key in key_functions:
        voices_by_key = group_by(voices, get_key)
        unpaired_faces = []
        for face in faces:
            if candidates := voices_by_key[get_key(face)]:
                yield face, candidates.pop()
            else:
                unpaired_faces.append(face)
        faces = unpaired_faces
        voices = [voice for candidates in voices_by_key.values() for voice in candidates]
