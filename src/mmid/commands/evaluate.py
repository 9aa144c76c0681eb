"""`mmid eval`: evaluate models on held-out items."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mmid.choices import Split, SplitBy
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import load_items
from mmid.commands.common.options import DetectorOption, DeviceConfig, InputsArgument, Option, OptionalOutputOption
from mmid.commands.common.predictions import PREDICTION_COLUMNS, add_prediction
from mmid.commands.common.sign_items import load_sign_items
from mmid.commands.common.training import CURVES_FILE
from mmid.errors import MmidError, UsageError
from mmid.manifest.inputs import StrPath, read_inputs
from mmid.manifest.segment import Manifest, Segment
from mmid.manifest.text import format_count, format_names
from mmid.runtime.parallel import limit_threads
from mmid.storage.artifacts import HTML_REPORT, REPORT_FILE, ItemTable, OutputSpec, PersonTable, SharedFiles
from mmid.storage.output_directory import OutputDirectory, open_output_directory
from mmid.storage.result import Result

if TYPE_CHECKING:
    from mmid.evaluation.model_evaluation import ModelEvaluation
    from mmid.recognition.model import RecognitionModel
    from mmid.signs.model import SignModel

METRICS_FILE = "metrics.csv"
PREDICTIONS_FILE = "predictions.csv"
COMPARISON_FILE = "comparison.csv"
LABEL_ERRORS_FILES = {"person": "people.csv", "sign": "signs.csv"}  # by label column

OUTPUT_SPEC = OutputSpec(
    "eval",
    (
        SharedFiles(METRICS_FILE),
        ItemTable(PREDICTIONS_FILE),
        PersonTable(LABEL_ERRORS_FILES["person"]),
        SharedFiles(LABEL_ERRORS_FILES["sign"]),
        PersonTable(COMPARISON_FILE),
        HTML_REPORT,
    ),
)


@dataclass(frozen=True)
class EvaluateConfig(DeviceConfig):
    inputs: InputsArgument
    out: OptionalOutputOption = None
    _: KW_ONLY
    model: Annotated[
        StrPath | Sequence[StrPath],
        Option("Model directory. Repeat the flag to compare models.", metavar="DIR", cli_type=list[Path]),
    ]
    split: Annotated[str, Option("Split to evaluate. A table with no splits is used whole.", choices=Split)] = (
        Split.TEST
    )
    by: Annotated[str | None, Option("Also compute the metrics for each value of this column.", "COLUMN")] = None
    min_accuracy: Annotated[
        float | None, Option("Exit with code 4 if any model's accuracy is lower, from 0 to 1.", minimum=0, maximum=1)
    ] = None
    detector: DetectorOption = None


@define_command(
    EvaluateConfig,
    OUTPUT_SPEC,
    group=CommandGroup.TRAINING,
    example="mmid eval data --model runs/av -o report",
    terminal_columns=("model", "group", "n", "accuracy", "accuracy_low", "accuracy_high", "f1", "eer"),
)
def evaluate(config: EvaluateConfig) -> Result:
    """Evaluate models on items that they were not trained on.

    Each model is evaluated on one split, or on every row if the table has no splits.
    """
    from mmid.evaluation.tables import format_metrics_table
    from mmid.recognition.serialization import load_any_model
    from mmid.signs.datasets import add_sign_labels
    from mmid.signs.model import SignModel
    from mmid.training.data_splits import select_splits

    command_input = read_inputs(config.inputs, config.exclude)
    model_directories = _assign_model_names(config.model)
    models = {name: load_any_model(directory) for name, directory in model_directories.items()}
    if len({type(model) for model in models.values()}) > 1:
        raise UsageError("--model mixes sign models with face or voice models; evaluate them in separate runs")
    label_column = "person"
    if any(isinstance(model, SignModel) for model in models.values()):
        label_column = "sign"
        command_input = add_sign_labels(command_input, config.exclude)
    manifest = command_input.manifest
    if config.by is not None and config.by not in manifest.columns:
        raise MmidError(f"--by {config.by}: the input has no such column, only {', '.join(manifest.columns)}")
    segments = select_splits(manifest.segments, (config.split,))

    with limit_threads(config.jobs), open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        evaluations = [_evaluate_model(name, model, segments, config, output) for name, model in models.items()]
        output.notes += _describe_optimistic_bias(segments, config.split)
        summary = "accuracy: " + ", ".join(f"{evaluation.name} {evaluation.accuracy:.2%}" for evaluation in evaluations)
        if config.out:
            _stage_predictions(evaluations, manifest, output)
            _stage_error_analysis(evaluations, model_directories, label_column, summary, output)
        result = output.finish(format_metrics_table(evaluations), summary, name=METRICS_FILE)

    failed_models = [evaluation.name for evaluation in evaluations if evaluation.accuracy < (config.min_accuracy or 0)]
    if failed_models:
        message = f"accuracy is below --min-accuracy {config.min_accuracy} for {', '.join(failed_models)}"
        return replace(result, missed_gate=message)
    return result


def _assign_model_names(model_option: StrPath | Sequence[StrPath]) -> dict[str, StrPath]:
    """Name each model by its directory's base name or, if those collide, by its path as given."""
    directories = [model_option] if isinstance(model_option, str | os.PathLike) else list(model_option)
    if not directories:
        raise UsageError("give at least one --model")
    names = [Path(os.path.abspath(directory)).name for directory in directories]
    if len(set(names)) < len(names):
        names = [str(directory) for directory in directories]
    return dict(zip(names, directories, strict=True))


def _evaluate_model(
    name: str,
    model: RecognitionModel | SignModel,
    segments: list[Segment],
    config: EvaluateConfig,
    output: OutputDirectory,
) -> ModelEvaluation:
    from mmid.evaluation.leakage import check_leakage
    from mmid.evaluation.model_evaluation import ModelEvaluation, compute_example_metrics
    from mmid.recognition.inference import predict_examples, require_examples
    from mmid.signs.datasets import select_evaluation_segments
    from mmid.signs.model import SignModel

    if isinstance(model, SignModel):
        label_column, cluster_column, is_fused = "sign", "signer", False
        segments = select_evaluation_segments(segments, model.signer_splits, config.split, name)
        items = load_sign_items(segments, output, config.jobs, required_columns=("sign",))
    else:
        label_column, cluster_column, is_fused = "person", "session", len(model.branches) > 1
        example_segments = [segment for example in require_examples(model, segments, name) for segment in example]
        items = load_items(example_segments, output, config.jobs)
    # Evaluating on the model's own val samples is allowed, with a note.
    samples = [sample for sample in model.training_samples if not sample.split == config.split == "val"]
    check_leakage(samples, items, name)

    examples = require_examples(model, [segment for segment in segments if segment.get_cell(label_column)], name)
    predictions = predict_examples(model, examples, items, config.detector, config.runtime)
    output.add_failures(predictions.failures)
    labeled_predictions = predictions.attach_ground_truth(label_column, cluster_column)

    model_labels = set(model.labels)
    if unknown_labels := [label for label in labeled_predictions.y_true.tolist() if label not in model_labels]:
        output.notes.append(
            f"{name}: {len(unknown_labels):,} counted as errors, because it was not trained on "
            f"{format_names(set(unknown_labels))}"
        )
    if unusable_count := int((~predictions.has_prediction).sum()):
        output.notes.append(f"{name}: {unusable_count:,} counted as errors, because their items could not be used")

    annotated_examples = [
        [add_prediction(segment, prediction).with_extra(model=name) for segment in example]
        for example, prediction in zip(examples, predictions.get_top_predictions(), strict=True)
    ]
    metrics = compute_example_metrics(annotated_examples, labeled_predictions, config.by)
    return ModelEvaluation(name, is_fused, annotated_examples, labeled_predictions, metrics, predictions.latents)


def _describe_optimistic_bias(segments: list[Segment], split: str) -> list[str]:
    from mmid.evaluation.error_analysis import count_removed_by_cleaning

    notes = []
    if split == "val":
        notes.append("hyperparameters were selected on the val split, so its metrics are optimistic")
    if smaller_groups := {segment.split_by for segment in segments} - {SplitBy.SESSION}:
        notes.append(f"the splits are by {format_names(smaller_groups)}, so session leakage makes metrics optimistic")
    removed_count = count_removed_by_cleaning(segments)
    if removed_count is not None:
        note = f"clean removed {format_count(removed_count, 'item')} from these people's {split} sessions"
        if removed_count:
            note += "; if it used the models' own embedding, that inflates the metrics"
        notes.append(note)
    return notes


def _stage_predictions(evaluations: list[ModelEvaluation], manifest: Manifest, output: OutputDirectory) -> None:
    segments = [segment for evaluation in evaluations for example in evaluation.examples for segment in example]
    output.stage_table(PREDICTIONS_FILE, manifest.with_segments(segments, ["model", *PREDICTION_COLUMNS]))


def _stage_error_analysis(
    evaluations: list[ModelEvaluation],
    model_directories: dict[str, StrPath],
    label_column: str,
    summary: str,
    output: OutputDirectory,
) -> None:
    """Stage the per-label results, the comparison of several models, and the report."""
    from mmid.evaluation.error_analysis import compare_models, probe_signer_identity
    from mmid.evaluation.tables import format_comparison_table, format_label_errors_table
    from mmid.reports.evaluation import render_evaluation_report

    output.stage_table(LABEL_ERRORS_FILES[label_column], format_label_errors_table(evaluations, label_column))
    comparisons = []
    if len(evaluations) > 1:
        comparisons = compare_models(evaluations)
        output.stage_table(COMPARISON_FILE, format_comparison_table(comparisons, label_column))
    for evaluation in evaluations:
        if probe := probe_signer_identity(evaluation):
            output.notes.append(
                f"{evaluation.name}: a linear probe predicts the signer from the latent vector with accuracy "
                f"{probe.accuracy:.0%}; chance level is {probe.chance_level:.0%}"
            )
    curve_paths = {name: Path(directory, CURVES_FILE) for name, directory in model_directories.items()}
    html = render_evaluation_report(
        evaluations,
        comparisons,
        training_curves={name: path.read_bytes() for name, path in curve_paths.items() if path.is_file()},
        label_column=label_column,
        output_root=output.root,
        summary=summary,
        notes=output.notes,
        failure_count=len(output.failures),
    )
    output.stage_text(REPORT_FILE, html)
