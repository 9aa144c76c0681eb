"""`mmid train-face`: train a face recognition model."""

from dataclasses import dataclass

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import DetectorOption, FaceModelOption
from mmid.commands.common.training import RECOGNITION_MODEL_ARTIFACTS, RecognitionTrainingConfig
from mmid.storage.artifacts import OutputSpec
from mmid.storage.result import Result

OUTPUT_SPEC = OutputSpec("train-face", RECOGNITION_MODEL_ARTIFACTS)


@dataclass(frozen=True, kw_only=True)
class TrainFaceConfig(RecognitionTrainingConfig):
    face_model: FaceModelOption = None
    detector: DetectorOption = None


@define_command(TrainFaceConfig, OUTPUT_SPEC, group=CommandGroup.TRAINING, example="mmid train-face data -o runs/face")
def train_face(config: TrainFaceConfig) -> Result:
    """Train a face recognition model on a frozen or fine-tuned backbone.

    The `train` faces define the enrolled people, and the `val` faces select the hyperparameters.
    """
    from mmid.commands.common.recognition_training import train_recognition_model

    return train_recognition_model(config, OUTPUT_SPEC, "face", config.face_model, config.detector)
