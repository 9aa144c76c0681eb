from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from mmid.choices import SignRecipe
from mmid.commands.common.sign_runs import SignRunCache
from mmid.runtime.config import RuntimeConfig
from mmid.signs.recipes import create_recipe
from mmid.signs.splits import Partition


@pytest.mark.parametrize(
    ("recipe_name", "initial_weights", "expected_key"),
    [
        (SignRecipe.PAPER, None, "4d7cf858875a350880cf31be79688ad0"),
        (SignRecipe.DEFAULT, "none", "91681a786a3bc0f4fa24612fdc4d5645"),
        (SignRecipe.DEFAULT, "weights.bin", "9dc20e775f2a8eb007cceda7fcd0dc4d"),
    ],
)
def test_run_key_matches_release_086e81b(recipe_name, initial_weights, expected_key):
    Path("weights.bin").write_bytes(b"weights")
    output = mock.Mock()
    output.state.get.return_value = {"scores": {"stuck": ""}}
    images = np.arange(16, dtype=np.uint8).reshape(4, 1, 2, 2)
    partition = Partition(["a", "b"], *map(np.array, ([0, 1, 0, 1], [0, 0, -1, -1], [0, 1], [2], [3])))
    recipe = create_recipe(recipe_name, is_grayscale=True, train_sample_count=200)
    cache = SignRunCache(output, images, initial_weights, RuntimeConfig("cpu", 1))
    assert cache.get_or_train(partition, recipe, seed=7).key == expected_key
