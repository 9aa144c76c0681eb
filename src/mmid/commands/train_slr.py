"""`mmid train-slr`: train a signer-independent sign classifier."""

from __future__ import annotations

import os
from dataclasses import KW_ONLY, dataclass, replace
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Annotated, Any

from mmid.choices import Crop, Objective, SignRecipe
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import require_usable
from mmid.commands.common.options import DeviceConfig, InputsArgument, Option, OutputOption
from mmid.commands.common.sign_items import load_sign_items
from mmid.commands.common.training import (
    MODEL_ARTIFACTS,
    TUNING_PANEL,
    BatchOption,
    EpochsOption,
    LearningRateOption,
    TrainingSeedOption,
    WeightDecayOption,
    WeightsOption,
    publish_model,
)
from mmid.errors import MmidError, UsageError
from mmid.manifest.inputs import read_inputs
from mmid.manifest.item import Item
from mmid.manifest.table import Table
from mmid.manifest.text import format_count, format_metric, format_names
from mmid.models.registry import TIMM_PREFIX
from mmid.runtime.config import RuntimeConfig
from mmid.runtime.devices import resolve_device
from mmid.signs.bounding_box import has_bbox
from mmid.signs.datasets import LABEL_COLUMNS, SignSample, add_sign_labels, require_sign_labels, sort_by_content
from mmid.signs.model import PreprocessingConfig, SignModel, create_training_sample
from mmid.signs.recipes import Recipe, create_recipe, iter_search_grid
from mmid.storage.artifacts import OutputSpec, SharedFiles
from mmid.storage.output_directory import OutputDirectory, open_output_directory
from mmid.storage.result import Result

if TYPE_CHECKING:
    from mmid.commands.common.sign_runs import SignRun, SignRunCache

SEARCH_FILE = "search.csv"
SPLITS_FILE = "splits.csv"
OUTPUT_SPEC = OutputSpec("train-slr", (*MODEL_ARTIFACTS, SharedFiles(SEARCH_FILE), SharedFiles(SPLITS_FILE)))


def _create_loss_weight_option(loss_name: str, symbol: str) -> Option:
    return Option(f"Weight of the {loss_name} loss: {symbol} in Ferreira et al. (2020).", minimum=0, panel=TUNING_PANEL)


@dataclass(frozen=True)
class TrainSlrConfig(DeviceConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    recipe: Annotated[
        str,
        Option(
            "`default` fine-tunes a pretrained encoder; `paper` is the network of Ferreira et al. (2020).",
            choices=SignRecipe,
        ),
    ] = SignRecipe.DEFAULT
    objective: Annotated[
        str | None,
        Option("Losses added to the sign cross-entropy.", choices=Objective, default_text="plain; both for paper"),
    ] = None
    crop: Annotated[
        str,
        Option("`box` uses the columns x, y, w and h if set; `hand` also detects hands by skin colour.", choices=Crop),
    ] = Crop.BOX
    splits: Annotated[int | None, Option("Repeat training this many times and report test accuracy.", minimum=1)] = None
    search: Annotated[bool, Option("Grid-search the hyperparameters on the validation signers.")] = False
    encoder: Annotated[str | None, Option("Name of a timm model.", metavar="NAME", panel=TUNING_PANEL)] = None
    weights: WeightsOption = None
    size: Annotated[
        int | None, Option("Side length of the input.", metavar="PIXELS", minimum=16, maximum=1024, panel=TUNING_PANEL)
    ] = None
    epochs: EpochsOption = None
    batch: BatchOption = None
    lr: LearningRateOption = None
    weight_decay: WeightDecayOption = None
    adversarial_weight: Annotated[float | None, _create_loss_weight_option("adversarial", "lambda")] = None
    transfer_weight: Annotated[float | None, _create_loss_weight_option("signer-transfer", "gamma")] = None
    triplet_weight: Annotated[float | None, _create_loss_weight_option("triplet", "rho")] = None
    seed: TrainingSeedOption = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recipe == SignRecipe.PAPER and (self.encoder or self.weights):
            raise UsageError("--recipe paper has its own randomly initialised encoder; omit --encoder and --weights")


@dataclass(frozen=True)
class _Repetition:
    """The runs on one assignment of signers to splits: one run, or the whole grid with --search."""

    signer_splits: dict[str, str]
    runs: list[SignRun]

    @property
    def best_run(self) -> SignRun:
        return max(self.runs, key=lambda run: run.scores.get_sort_key())


@define_command(TrainSlrConfig, OUTPUT_SPEC, group=CommandGroup.TRAINING, example="mmid train-slr signs -o runs/signs")
def train_slr(config: TrainSlrConfig) -> Result:
    """Train a signer-independent sign classifier.

    An option that is `None` takes its value from the recipe.
    """
    from mmid.commands.common.sign_runs import SignRunCache
    from mmid.signs.preprocessing import preprocess_items
    from mmid.signs.splits import draw_signer_splits, get_signer_splits

    command_input = add_sign_labels(read_inputs(config.inputs, config.exclude), config.exclude)
    segments = command_input.manifest.segments
    require_sign_labels(segments)
    declared_splits = get_signer_splits(segments)
    runtime = RuntimeConfig(resolve_device(config.device), config.jobs)

    with open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        items = sort_by_content(load_sign_items(segments, output, config.jobs, LABEL_COLUMNS))
        signers = {item.segment.signer for item in items}
        seeds = range(config.seed, config.seed + (config.splits or 1))
        splits_by_seed = {seed: declared_splits or draw_signer_splits(signers, seed) for seed in seeds}
        recipe = _resolve_recipe(config, items, splits_by_seed[config.seed])
        preprocessing = PreprocessingConfig(_resolve_crop(config, items), recipe.input_pixels, recipe.channel_count)
        preprocessed = preprocess_items(items, preprocessing, config.jobs)
        output.add_failures(preprocessed.failures)
        require_usable(preprocessed.items, output)
        samples = [SignSample.from_item(item) for item in preprocessed.items]

        initial_weights = None if config.weights is None else os.fspath(config.weights)
        cache = SignRunCache(output, preprocessed.images, initial_weights, runtime)
        repetitions = [
            _run_repetition(config, cache, samples, signer_splits, recipe, seed, output.notes)
            for seed, signer_splits in splits_by_seed.items()
        ]
        saved_repetition = _select_first_converged(repetitions)
        run, signer_splits = saved_repetition.best_run, saved_repetition.signer_splits

        summary = f"a model of {len(run.partition.labels):,} signs"
        if run.scores.val_accuracy is not None:
            summary += f", accuracy on validation signers {run.scores.val_accuracy:.2%}"
        if config.search:
            output.stage_table(SEARCH_FILE, _build_search_table(repetitions))
        if config.splits:
            summary += f"; {_report_test_accuracy(repetitions, output)}"
        tensors, history = cache.load_weights_and_history(run)
        training_samples = [
            create_training_sample(sample, signer_splits[sample.signer])
            for sample in samples
            if signer_splits[sample.signer] != "test"
        ]
        model = SignModel(run.partition.labels, recipe.encoder, preprocessing, signer_splits, training_samples, tensors)
        description = {"run": run.key, "recipe": run.recipe.to_stored_dict(), **model.to_stored_dict()}
        result = publish_model(output, description, tensors, history, summary)
        output.remove_persistent_directory()
        return result


def _resolve_recipe(config: TrainSlrConfig, items: list[Item], signer_splits: dict[str, str]) -> Recipe:
    """Create the named recipe for the data set, and override it with the options that are set."""
    from mmid.signs.preprocessing import is_grayscale_dataset

    recipe = create_recipe(
        SignRecipe(config.recipe),
        is_grayscale=is_grayscale_dataset(items),
        train_sample_count=sum(signer_splits[item.segment.signer] == "train" for item in items),
    )
    training_overrides = _drop_none(
        epochs=config.epochs, batch_size=config.batch, learning_rate=config.lr, weight_decay=config.weight_decay
    )
    recipe_overrides = _drop_none(
        encoder=(config.encoder or "").removeprefix(TIMM_PREFIX) or None,
        input_pixels=config.size,
        objective=Objective(config.objective) if config.objective else None,
        adversarial_weight=config.adversarial_weight,
        transfer_weight=config.transfer_weight,
        triplet_weight=config.triplet_weight,
    )
    return replace(recipe, training_config=replace(recipe.training_config, **training_overrides), **recipe_overrides)


def _drop_none(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _resolve_crop(config: TrainSlrConfig, items: list[Item]) -> Crop:
    """A model that was trained without bounding boxes must also ignore them in inference."""
    if config.crop == Crop.BOX and not any(has_bbox(item.segment) for item in items):
        return Crop.NONE
    return Crop(config.crop)


def _run_repetition(
    config: TrainSlrConfig,
    cache: SignRunCache,
    samples: list[SignSample],
    signer_splits: dict[str, str],
    recipe: Recipe,
    seed: int,
    notes: list[str],
) -> _Repetition:
    from mmid.signs.splits import partition_samples

    partition = partition_samples(samples, signer_splits)
    if unknown_signs := {sample.sign for sample in samples} - set(partition.labels):
        notes.append(f"signs absent from the train split, and so from the model: {format_names(unknown_signs)}")
    if not config.splits:
        partition = partition.drop_test_split()
    elif not len(partition.test_indices):
        raise MmidError("--splits is scored on test signers, and the table has none")
    if config.search and not len(partition.val_indices):
        raise MmidError("--search is scored on validation signers, and the table has none")
    candidates = iter_search_grid(recipe) if config.search else [recipe]
    return _Repetition(signer_splits, [cache.get_or_train(partition, candidate, seed) for candidate in candidates])


def _select_first_converged(repetitions: list[_Repetition]) -> _Repetition:
    for repetition in repetitions:
        if repetition.best_run.scores.has_converged:
            return repetition
    raise MmidError(
        f"training {repetitions[0].best_run.scores.convergence_error}, so no model is saved; "
        "try another --seed, more --epochs, or --recipe default, and crop the hands"
    )


def _build_search_table(repetitions: list[_Repetition]) -> Table:
    rows = []
    for number, repetition in enumerate(repetitions, 1):
        for run in repetition.runs:
            val_accuracy, val_loss = run.scores.get_val_metrics()
            values = {
                "split": number,
                "lr": run.recipe.training_config.learning_rate,
                "weight_decay": run.recipe.training_config.weight_decay,
                "adversarial_weight": run.recipe.adversarial_weight,
                "transfer_weight": run.recipe.transfer_weight,
                "triplet_weight": run.recipe.triplet_weight,
                "val_accuracy": val_accuracy,
                "val_loss": val_loss,
            }
            rows.append({column: f"{value:g}" for column, value in values.items()} | {"stuck": _format_stuck_cell(run)})
    return Table(list(rows[0]), rows)


def _report_test_accuracy(repetitions: list[_Repetition], output: OutputDirectory) -> str:
    """Stage splits.csv and return its summary. The statistics include the runs that did not converge."""
    accuracies, rows = [], []
    for number, repetition in enumerate(repetitions, 1):
        accuracies.append(repetition.best_run.scores.test_accuracy or 0.0)
        test_signers = [signer for signer, split in repetition.signer_splits.items() if split == "test"]
        rows.append(
            {
                "run": str(number),
                "test_accuracy": format_metric(accuracies[-1]),
                "stuck": _format_stuck_cell(repetition.best_run),
                "test_signers": " ".join(test_signers),
            }
        )
    statistics = {
        "mean": fmean(accuracies),
        "deviation": stdev(accuracies) if len(accuracies) > 1 else 0,
        "minimum": min(accuracies),
        "maximum": max(accuracies),
    }
    rows += [{"run": name, "test_accuracy": format_metric(value)} for name, value in statistics.items()]
    output.stage_table(SPLITS_FILE, Table(list(rows[0]), rows))
    if unconverged_count := sum(not repetition.best_run.scores.has_converged for repetition in repetitions):
        output.notes.append(f"runs that did not converge but are counted: {unconverged_count} of {len(repetitions)}")
    formatted_statistics = ", ".join(f"{name} {value:.2%}" for name, value in statistics.items())
    return f"test accuracy over {format_count(len(repetitions), 'run')}: {formatted_statistics}"


def _format_stuck_cell(run: SignRun) -> str:
    """Format the `stuck` column, which marks a run that did not converge."""
    return "" if run.scores.has_converged else "yes"
