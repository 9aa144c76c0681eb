"""Signer-independent sign recognition.

    python benchmarks/sign_recognition.py PART [WORK_DIRECTORY]

    default   the default recipe on Triesch with 3 seeds, against its targets
    tables    Tables 2 and 3 of Ferreira et al. for both recipes, with fewer epochs and smaller images
    full      the same tables with each recipe's own hyperparameters, for a GPU
    gpu       the recipe of Ferreira et al. with and without CUDA graphs

With a WORK_DIRECTORY, an interrupted run resumes.
"""

import csv
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import fmean

import mmid
from mmid.choices import Objective
from shared_data import DATA_DIRECTORY
from timing import time_mmid

TRIESCH, LSA16 = DATA_DIRECTORY / "signs/triesch", DATA_DIRECTORY / "signs/lsa16"
ACCURACY_TARGETS = {"all": 0.985, "complex": 0.96}  # by background
MAX_SECONDS = 300
SEED_COUNT, LSA16_SPLIT_COUNT = 3, 5
MIN_CUDA_GRAPH_SPEEDUP = 3
REDUCED_OPTIONS = {
    ("paper", TRIESCH): {"epochs": 300},
    ("paper", LSA16): {"epochs": 60, "size": 64},
    ("default", TRIESCH): {"epochs": 30, "size": 96},
    ("default", LSA16): {"epochs": 8, "size": 64},
}


def evaluate_by_background(model: Path) -> dict[str, float]:
    rows = mmid.evaluate(TRIESCH, model=model, by="background", jobs=1).table.rows
    return {row["group"]: float(row["accuracy"]) for row in rows}


def benchmark_default_recipe(work_directory: Path) -> bool:
    accuracies, durations = [], []
    for seed in range(SEED_COUNT):
        model = work_directory / str(seed)
        durations.append(time_mmid("train-slr", TRIESCH, "--seed", seed, "-o", model).seconds)
        accuracies.append(evaluate_by_background(model))
        cells = (f"{background} {accuracy:.2%}" for background, accuracy in accuracies[-1].items())
        print(f"seed {seed}: {durations[-1]:.0f} s, {', '.join(cells)}", flush=True)
    checks = [max(durations) < MAX_SECONDS]
    for background, target in ACCURACY_TARGETS.items():
        mean_accuracy = fmean(accuracy[background] for accuracy in accuracies)
        print(f"{background}: {mean_accuracy:.2%}, target {target:.1%}")
        checks.append(mean_accuracy >= target)
    return all(checks)


def try_training(dataset: Path, model: Path, **options: object) -> bool:
    """Train a sign model, and return whether any run converged."""
    try:
        mmid.train_slr(dataset, model, **options)
    except mmid.MmidError as error:
        if "no model is saved" not in str(error):
            raise
        return False
    return True


def measure_triesch_cells(model: Path, **options: object) -> list[str]:
    if not try_training(TRIESCH, model, **options):
        return ["not converged", "", ""]
    accuracies = evaluate_by_background(model)
    return [f"{100 * accuracies[background]:.2f}" for background in ("uniform", "complex", "all")]


def measure_lsa16_cells(model: Path, **options: object) -> list[str]:
    if not try_training(LSA16, model, splits=LSA16_SPLIT_COUNT, **options):
        return ["", "", "", str(LSA16_SPLIT_COUNT)]
    rows = list(csv.DictReader((model / "splits.csv").read_text().splitlines()))
    mean, deviation, minimum, maximum = (f"{100 * float(row['test_accuracy']):.2f}" for row in rows[-4:])
    return [f"{mean} ({deviation})", minimum, maximum, str(sum(bool(row["stuck"]) for row in rows))]


def print_result_tables(work_directory: Path, *, is_reduced: bool) -> bool:
    print("| Recipe | Objective | Triesch: uniform | complex | both | LSA16: mean (SD) | min | max | not converged |")
    for recipe in ("paper", "default"):
        for objective in Objective:
            cells = []
            for dataset, measure_cells in ((TRIESCH, measure_triesch_cells), (LSA16, measure_lsa16_cells)):
                options = {"jobs": 1, **REDUCED_OPTIONS[recipe, dataset]} if is_reduced else {}
                model = work_directory / f"{dataset.name}-{recipe}-{objective}"
                cells += measure_cells(model, recipe=recipe, objective=objective, **options)
            print(f"| {recipe} | {objective} | {' | '.join(cells)} |", flush=True)
    return True


def benchmark_cuda_graphs(work_directory: Path) -> bool:
    from mmid.signs.task import SignTrainingTask

    durations = []
    for index, use_cuda_graph in enumerate((False, False, True)):  # the first run is the warm-up
        SignTrainingTask.supports_cuda_graph = use_cuda_graph
        start_time = time.perf_counter()
        try_training(TRIESCH, work_directory / f"gpu-{index}", recipe="paper", device="cuda")
        durations.append(time.perf_counter() - start_time)
    _, eager_seconds, graph_seconds = durations
    print(f"eager {eager_seconds:.1f} s, CUDA graphs {graph_seconds:.1f} s; target speedup {MIN_CUDA_GRAPH_SPEEDUP}x")
    return eager_seconds >= MIN_CUDA_GRAPH_SPEEDUP * graph_seconds


PARTS = {
    "default": benchmark_default_recipe,
    "tables": partial(print_result_tables, is_reduced=True),
    "full": partial(print_result_tables, is_reduced=False),
    "gpu": benchmark_cuda_graphs,
}

if __name__ == "__main__":
    if not sys.argv[1:] or sys.argv[1] not in PARTS:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not PARTS[sys.argv[1]](Path(sys.argv[2] if sys.argv[2:] else directory)))
