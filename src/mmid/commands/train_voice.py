"""`mmid train-voice`: train a speaker recognition model."""

from dataclasses import dataclass

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import VoiceModelOption
from mmid.commands.common.training import RECOGNITION_MODEL_ARTIFACTS, RecognitionTrainingConfig
from mmid.storage.artifacts import OutputSpec
from mmid.storage.result import Result

OUTPUT_SPEC = OutputSpec("train-voice", RECOGNITION_MODEL_ARTIFACTS)


@dataclass(frozen=True, kw_only=True)
class TrainVoiceConfig(RecognitionTrainingConfig):
    voice_model: VoiceModelOption = None


@define_command(
    TrainVoiceConfig, OUTPUT_SPEC, group=CommandGroup.TRAINING, example="mmid train-voice data -o runs/voice"
)
def train_voice(config: TrainVoiceConfig) -> Result:
    """Train a speaker recognition model on a frozen or fine-tuned backbone.

    The `train` clips define the enrolled people, and the `val` clips select the hyperparameters.
    """
    from mmid.commands.common.recognition_training import train_recognition_model

    return train_recognition_model(config, OUTPUT_SPEC, "voice", config.voice_model)
