import itertools

from hypothesis import given
from hypothesis import strategies as st

from mmid.dataset.split_assignment import ItemGroup, assign_groups, compute_quotas

RATIOS = [0.6, 0.2, 0.2]

item_groups = st.builds(ItemGroup, st.tuples(st.integers(0, 7), st.integers(0, 7)), st.floats(0, 0.999))


def has_filled_quotas(groups, splits, quotas):
    return all(
        sum(group.item_counts[modality] for group, index in zip(groups, splits, strict=True) if index == split) >= quota
        for split, quota in enumerate(quotas)
        for modality in range(2)
    )


@given(st.lists(item_groups, min_size=1, max_size=6), st.integers(3, 10))
def test_assignment_is_found_if_one_exists_and_is_stable_under_added_groups(groups, per_class):
    quotas = compute_quotas(per_class, RATIOS)
    splits = assign_groups(groups, RATIOS, quotas)
    if splits is None:
        candidates = itertools.product(range(3), repeat=len(groups))
        assert not any(has_filled_quotas(groups, candidate, quotas) for candidate in candidates)
    else:
        assert has_filled_quotas(groups, splits, quotas)
        assert assign_groups(groups + groups, RATIOS, quotas)[: len(groups)] == splits


@given(st.integers(3, 200), st.tuples(st.integers(1, 98), st.integers(0, 50), st.integers(0, 50)))
def test_quotas_sum_to_per_class_and_follow_ratios(per_class, weights):
    ratios = [weight / sum(weights) for weight in weights]
    quotas = compute_quotas(per_class, ratios)
    assert sum(quotas) == per_class
    assert all(
        bool(quota) == bool(ratio) and abs(quota - per_class * ratio) < 2
        for quota, ratio in zip(quotas, ratios, strict=True)
    )
