"""`mmid predict`: closed-set classification of each row as an enrolled person or a sign."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import load_items
from mmid.commands.common.options import DetectorOption, DeviceConfig, InputsArgument, Option, OptionalOutputOption
from mmid.commands.common.predictions import PREDICTION_COLUMNS, add_prediction
from mmid.commands.common.sign_items import load_sign_items
from mmid.manifest.inputs import StrPath, read_excluded_people, read_inputs
from mmid.manifest.text import format_count
from mmid.runtime.parallel import limit_threads
from mmid.storage.artifacts import INDEX_TABLE, OutputSpec
from mmid.storage.output_directory import open_output_directory
from mmid.storage.result import Result

OUTPUT_SPEC = OutputSpec("predict", (INDEX_TABLE,))


@dataclass(frozen=True)
class PredictConfig(DeviceConfig):
    inputs: InputsArgument
    out: OptionalOutputOption = None
    _: KW_ONLY
    model: Annotated[StrPath, Option("Model directory.", metavar="DIR")]
    detector: DetectorOption = None


@define_command(
    PredictConfig,
    OUTPUT_SPEC,
    group=CommandGroup.TRAINING,
    example="mmid predict data/face/test --model runs/face",
    terminal_columns=("path", *PREDICTION_COLUMNS),
)
def predict(config: PredictConfig) -> Result:
    """Predict the most probable enrolled person, or sign, for each row.

    The result is the input's rows with `predicted` and `confidence`, which are empty where there is no prediction.
    """
    from mmid.recognition.inference import predict_examples, require_examples
    from mmid.recognition.serialization import load_any_model
    from mmid.signs.datasets import add_sign_labels
    from mmid.signs.model import SignModel

    command_input = read_inputs(config.inputs, config.exclude)
    model = load_any_model(config.model)
    if isinstance(model, SignModel):
        command_input = add_sign_labels(command_input, config.exclude)
    manifest = command_input.manifest
    examples = require_examples(model, manifest.segments, str(config.model))

    with limit_threads(config.jobs), open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        example_segments = [segment for example in examples for segment in example]
        if isinstance(model, SignModel):
            items = load_sign_items(example_segments, output, config.jobs, required_columns=())
            excluded_labels = set()
        else:
            items = load_items(example_segments, output, config.jobs, requires_person=False)
            excluded_labels = read_excluded_people(config.exclude)
        predictions = predict_examples(model, examples, items, config.detector, config.runtime)
        output.add_failures(predictions.failures)

        prediction_by_row = {
            segment.row_index: prediction
            for example, prediction in zip(examples, predictions.get_top_predictions(), strict=True)
            if prediction and prediction.label not in excluded_labels
            for segment in example
        }
        if skipped_count := len(manifest.segments) - len(example_segments):
            output.notes.append(f"rows of a modality that the model does not take: {skipped_count:,}")
        segments = [add_prediction(segment, prediction_by_row.get(segment.row_index)) for segment in manifest.segments]
        summary = format_count(int(predictions.has_prediction.sum()), "prediction")
        return output.finish(manifest.with_segments(segments, PREDICTION_COLUMNS), summary)
