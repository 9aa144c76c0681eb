"""Run the experiments of Sandu (2020, chapters 7 to 9) on any dataset.

    python examples/thesis_grid.py ok -o grid

The input is cleaned faces, voices or both. An experiment that lacks weights, or people with enough items, prints
the error in its row. A rerun reuses the finished work.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import mmid

MAX_VOICES_PER_PERSON = 50
METRICS = ("loss", "accuracy", "precision", "recall", "f1")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def run_experiment(name: str, items_per_person: int, dataset: Path, model: Path, train: Callable[[], object]) -> bool:
    """Call `train`, evaluate `model` and print its row. Return whether both succeeded."""
    try:
        train()
        result = mmid.evaluate(dataset, model.with_name(f"{model.name}-report"), model=model)
    except mmid.MmidError as error:
        print_row(items_per_person, name, f"not run: {str(error).split('. ')[0]}")
        return False
    (scores,) = result.table.rows
    print_row(items_per_person, name, scores["n"], *(f"{float(scores[metric] or 0):.3f}" for metric in METRICS))
    return True


def run_experiments(arguments: argparse.Namespace, items_per_person: int) -> None:
    """Train each network on one dataset size, and fuse the first face and voice models that succeed."""
    directory = arguments.out / str(items_per_person)
    dataset = directory / "data"
    try:
        mmid.derive(arguments.inputs, dataset, per_class=items_per_person, split_by=arguments.split_by)
    except mmid.MmidError as error:
        print_row(items_per_person, "all", f"not run: {str(error).split(';')[0]}")
        return
    voice_networks = arguments.voices if items_per_person <= MAX_VOICES_PER_PERSON else []
    models: dict[str, Path] = {}
    for modality, train_model, networks in (
        ("face", mmid.train_face, arguments.faces),
        ("voice", mmid.train_voice, voice_networks),
    ):
        for network in networks:
            name = Path(network).name
            model = directory / f"{modality}-{name.replace(':', '-')}"
            train = partial(train_model, dataset, model, epochs=arguments.epochs, **{f"{modality}_model": network})
            if run_experiment(name, items_per_person, dataset, model, train):
                models.setdefault(modality, model)
    if len(models) == 2:
        name, fused_model = " + ".join(model.name for model in models.values()), directory / "fused"
        train = partial(mmid.fuse, dataset, fused_model, method="concat", **models)
        if run_experiment(name, items_per_person, dataset, fused_model, train):
            mmid.evaluate(dataset, directory / "comparison", model=[*models.values(), fused_model])


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the experiment grid of Sandu (2020), and print its table.")
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 50, 100], help="items per person")
    parser.add_argument("--faces", nargs="*", default=["facenet", "vgg16", "googlenet"], help="the first is fused")
    parser.add_argument("--voices", nargs="*", default=["vggvox"], help="the first is fused")
    parser.add_argument("--split-by", default="session", help="Sandu (2020) splits by item")
    parser.add_argument("--epochs", type=int, help="overrides each network's default")
    arguments = parser.parse_args()
    columns = ("Items", "Network", "Tested", *METRICS)
    print_row(*columns)
    print_row(*["---"] * len(columns))
    for items_per_person in arguments.sizes:
        run_experiments(arguments, items_per_person)


if __name__ == "__main__":
    main()
