"""A lower bound on a network's run time: its FLOP count at the peak rate of a float32 matrix product on all cores."""

import timeit
from collections.abc import Callable

import numpy as np
from torch.utils.flop_counter import FlopCounterMode

MATRIX_SIZE = 2048


def estimate_min_seconds(run_forward_pass: Callable[[], object], item_count: int) -> float:
    """Return the bound for `item_count` items. `run_forward_pass` runs the network on one item in torch."""
    with FlopCounterMode(display=False) as flop_counter:
        run_forward_pass()
    matrix = np.ones((MATRIX_SIZE, MATRIX_SIZE), np.float32)
    flops_per_second = 2 * MATRIX_SIZE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))
    return item_count * flop_counter.get_total_flops() / flops_per_second
