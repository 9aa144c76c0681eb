"""The options and the model directory that the training commands share."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from mmid.choices import Optimizer
from mmid.commands.common.options import (
    SHARED_PANEL,
    DeviceConfig,
    InputsArgument,
    Option,
    OutputOption,
    SchedulerOption,
)
from mmid.manifest.inputs import StrPath
from mmid.storage.artifacts import ModelDescription, SharedFiles
from mmid.storage.model_directory import (
    CUSTOM_BACKBONE_FILE,
    DESCRIPTION_FILE,
    WEIGHTS_FILE,
    Description,
    Tensors,
    get_finetuned_file_name,
    stage_model,
)

if TYPE_CHECKING:
    from mmid.storage.output_directory import OutputDirectory
    from mmid.storage.result import Result
    from mmid.training.history import TrainingHistory

TUNING_PANEL = "Tuning (the defaults depend on the network)"
CLASSIFIER_EPOCHS = 30
MAX_SEED = 2**32

HISTORY_FILE = "history.csv"
CURVES_FILE = "curves.png"
MODEL_ARTIFACTS = (
    ModelDescription(DESCRIPTION_FILE),
    SharedFiles(WEIGHTS_FILE),
    SharedFiles(HISTORY_FILE),
    SharedFiles(CURVES_FILE),
)
RECOGNITION_MODEL_ARTIFACTS = (
    *MODEL_ARTIFACTS,
    SharedFiles(get_finetuned_file_name("*")),
    SharedFiles(CUSTOM_BACKBONE_FILE),
)

_EPOCHS_HELP = "Number of passes over the training set."
EpochsOption = Annotated[int | None, Option(_EPOCHS_HELP, minimum=1, panel=TUNING_PANEL)]
BatchOption = Annotated[int | None, Option("Batch size.", minimum=2, panel=TUNING_PANEL)]
LearningRateOption = Annotated[float | None, Option("Learning rate.", minimum=0, panel=TUNING_PANEL)]
WeightDecayOption = Annotated[float | None, Option("Weight decay coefficient.", minimum=0, panel=TUNING_PANEL)]
WeightsOption = Annotated[
    StrPath | None,
    Option("Initial weights, or `none` for random initialisation.", metavar="FILE", panel=TUNING_PANEL, cli_type=str),
]
TrainingSeedOption = Annotated[int, Option("Random seed.", minimum=0, maximum=MAX_SEED, panel=SHARED_PANEL)]


@dataclass(frozen=True)
class RecognitionTrainingConfig(DeviceConfig):
    """Options of `train-face` and `train-voice`."""

    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    unfreeze: Annotated[
        str | int | None,
        Option("Backbone layers to train: none, bn, all, or a number of final blocks.", "WHAT", panel=TUNING_PANEL),
    ] = None
    weights: WeightsOption = None
    augment: Annotated[bool, Option("Apply random data augmentation.", panel=TUNING_PANEL)] = False
    optimiser: Annotated[
        str | None, Option("Optimiser.", choices=Optimizer, aliases=("--optimizer",), panel=TUNING_PANEL)
    ] = None
    lr: LearningRateOption = None
    lr_decay: Annotated[
        float | None,
        Option("Fraction of the learning rate removed per epoch.", minimum=0, maximum=1, panel=TUNING_PANEL),
    ] = None
    weight_decay: WeightDecayOption = None
    batch: BatchOption = None
    # 0 is valid with a frozen backbone: the classifier then keeps its initial weights.
    epochs: Annotated[int | None, Option(_EPOCHS_HELP, minimum=0, panel=TUNING_PANEL)] = None
    patience: Annotated[
        int | None,
        Option("Stop after this many epochs without a lower validation loss.", minimum=1, panel=TUNING_PANEL),
    ] = None
    seed: TrainingSeedOption = 0
    scheduler: SchedulerOption = None


def publish_model(
    output: OutputDirectory, description: Description, tensors: Tensors, history: TrainingHistory, summary: str
) -> Result:
    """Write the `MODEL_ARTIFACTS` and finish the run. The result's table is the history."""
    from mmid.reports.plots import plot_training_curves

    stage_model(output, description, tensors, history.best_epoch)
    output.stage_file(CURVES_FILE).write_bytes(plot_training_curves(history))
    return output.finish(history.to_table(), summary, name=HISTORY_FILE)
