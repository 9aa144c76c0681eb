from dataclasses import replace

import pytest

from mmid.choices import Objective, SignRecipe
from mmid.manifest.hashing import compute_digest
from mmid.signs.recipes import create_recipe, iter_search_grid

PAPER_RECIPE = create_recipe(SignRecipe.PAPER, is_grayscale=False, train_sample_count=6)


@pytest.mark.parametrize(
    ("objective", "weight_combination_count"),
    [("plain", 1), ("triplet", 5), ("adversarial", 6), ("transfer", 4), ("both", 6 * 4)],
)
def test_grid_varies_only_weights_of_objective(objective, weight_combination_count):
    grid = list(iter_search_grid(replace(PAPER_RECIPE, objective=Objective(objective))))
    assert len(grid) == len(set(grid)) == 2 * 2 * weight_combination_count


def test_stored_form_of_grid_matches_release_086e81b():
    recipes = [
        recipe for objective in Objective for recipe in iter_search_grid(replace(PAPER_RECIPE, objective=objective))
    ]
    assert compute_digest([recipe.to_stored_dict() for recipe in recipes]) == "884bc7162c8bf331260ac8395fb86443"


@pytest.mark.parametrize(("sample_count", "expected_epochs"), [(0, 150), (100, 150), (200, 80), (10_000, 10)])
def test_default_epochs_fall_with_dataset_size(sample_count, expected_epochs):
    recipe = create_recipe(SignRecipe.DEFAULT, is_grayscale=False, train_sample_count=sample_count)
    assert recipe.training_config.epochs == expected_epochs
