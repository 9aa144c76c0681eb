"""Assignment of one person's groups (sessions, speeches or items) to splits, stable under added data.

Each group has a preferred split, drawn from the seed. A person with few groups needs some of them in other splits
to fill every quota. Only the shortest sufficient prefix of the groups may be moved, and every later group stays in
its preferred split. A new session, which sorts last, therefore changes no other session's split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mmid.errors import UsageError
from mmid.manifest.segment import SPLITS

# The search is slow only when the groups barely suffice. Past this limit, the prefix grows by one group instead.
MAX_SEARCH_STEPS = 20_000

_Deficits = tuple[tuple[int, ...], ...]  # missing items, indexed by split and then by modality


@dataclass(frozen=True)
class ItemGroup:
    item_counts: tuple[int, ...]  # by modality
    random_value: float  # in [0, 1), drawn from the seed


def parse_ratios(text: str) -> list[float]:
    """Parse `TRAIN/VAL/TEST` into fractions that sum to 1."""
    try:
        weights = [float(part) for part in text.split("/")]
    except ValueError:
        weights = []
    if len(weights) != len(SPLITS) or not all(0 <= weight < 1e9 for weight in weights) or not weights[0]:
        raise UsageError(f"--ratios must be three numbers for train, val and test, such as 60/20/20, not {text!r}")
    return [weight / sum(weights) for weight in weights]


def compute_quotas(per_class: int, ratios: Sequence[float]) -> list[int]:
    """Return each split's item count: as close to `ratios` as possible, and at least 1 unless its ratio is 0."""
    if per_class < sum(map(bool, ratios)):
        raise UsageError(f"--per-class {per_class} cannot give each split an item; raise it, or change --ratios")
    quotas = [max(1, int(per_class * ratio)) if ratio else 0 for ratio in ratios]
    while excess := sum(quotas) - per_class:
        step = -1 if excess > 0 else 1
        adjustable_splits = [split for split, quota in enumerate(quotas) if quota and quota + step > 0]
        quotas[max(adjustable_splits, key=lambda split: step * (per_class * ratios[split] - quotas[split]))] += step
    return quotas


def assign_groups(groups: Sequence[ItemGroup], ratios: Sequence[float], quotas: Sequence[int]) -> list[int] | None:
    """Return each group's split index, or `None` if the quotas cannot be filled. `groups` are oldest first."""
    preferred_splits = [_draw_split(group.random_value, ratios) for group in groups]
    modality_count = len(groups[0].item_counts)
    deficits = tuple((quota,) * modality_count for quota in quotas)
    capacity = _Capacity.create_empty(modality_count)
    for prefix_length, group in enumerate(groups, 1):
        capacity = capacity.add(group)
        if capacity.can_cover(deficits) and (
            prefix_splits := _search_assignment(groups[:prefix_length], preferred_splits, deficits)
        ):
            return prefix_splits + preferred_splits[prefix_length:]
    return None


def _draw_split(random_value: float, ratios: Sequence[float]) -> int:
    for split, ratio in enumerate(ratios):
        random_value -= ratio
        if random_value < 0:
            return split
    return 0


class _ModalityCapacity(NamedTuple):
    item_count: int
    group_count: int  # of groups with at least one item
    max_group_size: int


@dataclass(frozen=True)
class _Capacity:
    """Totals over a set of groups, which bound the deficits that they can fill."""

    by_modality: tuple[_ModalityCapacity, ...]

    @classmethod
    def create_empty(cls, modality_count: int) -> "_Capacity":
        return cls((_ModalityCapacity(0, 0, 1),) * modality_count)

    def add(self, group: ItemGroup) -> "_Capacity":
        return _Capacity(
            tuple(
                _ModalityCapacity(item_count + size, group_count + bool(size), max(max_group_size, size))
                for (item_count, group_count, max_group_size), size in zip(
                    self.by_modality, group.item_counts, strict=True
                )
            )
        )

    def can_cover(self, deficits: _Deficits) -> bool:
        """A necessary condition for filling `deficits`, used to prune the search."""
        return all(
            sum(split_deficits) <= capacity.item_count
            and sum(-(-deficit // capacity.max_group_size) for deficit in split_deficits) <= capacity.group_count
            for capacity, split_deficits in zip(self.by_modality, zip(*deficits, strict=True), strict=True)
        )


def _search_assignment(
    groups: Sequence[ItemGroup], preferred_splits: Sequence[int], initial_deficits: _Deficits
) -> list[int] | None:
    """Depth-first search from the largest group, which tries each group's preferred split first."""
    order = sorted(range(len(groups)), key=lambda index: (-max(groups[index].item_counts), groups[index].random_value))
    suffix_capacities = [_Capacity.create_empty(len(initial_deficits[0]))]  # of the last 0, 1, 2, ... groups
    for index in reversed(order):
        suffix_capacities.append(suffix_capacities[-1].add(groups[index]))

    def generate_moves(depth: int, deficits: _Deficits) -> Iterator[tuple[int, _Deficits]]:
        group, preferred_split = groups[order[depth]], preferred_splits[order[depth]]
        for split in sorted(range(len(deficits)), key=lambda split: split != preferred_split):
            remainders = tuple(
                max(0, deficit - size) for deficit, size in zip(deficits[split], group.item_counts, strict=True)
            )
            next_deficits = (*deficits[:split], remainders, *deficits[split + 1 :])
            is_useful = split == preferred_split or next_deficits != deficits
            if is_useful and suffix_capacities[len(groups) - depth - 1].can_cover(next_deficits):
                yield split, next_deficits

    splits = list(preferred_splits[: len(groups)])
    visited_states: set[tuple[int, _Deficits]] = set()
    stack = [generate_moves(0, initial_deficits)]
    while stack and len(visited_states) < MAX_SEARCH_STEPS + len(groups):
        depth = len(stack)
        if (move := next(stack[-1], None)) is None:
            stack.pop()
            continue
        splits[order[depth - 1]], deficits = move
        if depth == len(groups):
            return splits
        if (depth, deficits) not in visited_states:
            visited_states.add((depth, deficits))
            stack.append(generate_moves(depth, deficits))
    return None
